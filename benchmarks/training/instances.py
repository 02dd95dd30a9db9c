"""Instance segmentation: COCO photos with masks, boxes and labels, under large-scale jitter."""

import dataclasses
import io
import json
import pickle
import random

import numpy as np
import PIL.Image
import PIL.ImageDraw

from benchmarks.training import data, peers
from benchmarks.training.job import Job, checked

SIZE = 640
SCALE = (0.1, 2.0)
DISTINCT_PHOTOS = 100


@dataclasses.dataclass
class Photo:
    """A JPEG file and its objects. The boxes are relative and in the order YXYX."""

    jpeg: bytes
    masks: list
    boxes: list
    labels: list


class Instances(Job):
    """A sample is a photo and its objects after scale jitter, a 640x640 crop and a flip."""

    batch_size = 8
    sample_count = 1000

    def build(self, workloads):
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.features.bounding_boxes_utils import BBoxFormat

        import tfds_seqfeat as sf

        photos = coco_photos(workloads.folder) if workloads.folder else stand_ins(workloads)
        data.write_jpegs(self.folder / "files", [photo.jpeg for photo in photos])
        annotations = [run_length_annotation(photo) for photo in photos]
        (self.folder / "annotations.pickle").write_bytes(pickle.dumps(annotations))

        def write(name, image, sequence, mask, photos):
            box = tfds.features.BBoxFeature(bbox_format=BBoxFormat.REL_YXYX)
            objects = sequence({"mask": mask, "box": box, "label": np.int64})
            examples = (to_example(photos[i % len(photos)]) for i in range(self.sample_count))
            data.write_dataset(self.folder / name, {"photo": image, "objects": objects}, examples)

        write("ours", sf.Image(), sf.Sequence, sf.Mask(), photos)
        jpeg = tfds.features.Image(encoding_format="jpeg")
        png = tfds.features.Image(shape=(None, None, 1), encoding_format="png")
        with_pngs = [
            dataclasses.replace(photo, masks=[png.encode_example(mask) for mask in photo.masks])
            for photo in photos
        ]
        write("stock", jpeg, tfds.features.Sequence, png, with_pngs)

    def source(self):
        return data.dataset_directory(self.folder / "ours")

    def options(self, interpolation):
        import tfds_seqfeat as sf

        jitter = sf.ScaleJitter((SIZE, SIZE), scale=SCALE, interpolation=interpolation)
        shapes = {"photo": (SIZE, SIZE, 3), "objects/mask": (None, SIZE, SIZE, 1)}
        return {
            "transform": [jitter, sf.RandomCrop((SIZE, SIZE)), sf.RandomFlip()],
            "batching": sf.Batching(padded_shapes=shapes),
        }

    def _annotated_files(self):
        """Returns the path and the annotation of each distinct photo."""
        annotations = pickle.loads((self.folder / "annotations.pickle").read_bytes())
        return list(zip(data.jpeg_paths(self.folder / "files"), annotations, strict=True))

    def torchvision(self):
        """Returns batches from torchvision v2 in a `DataLoader`, with the objects left in lists."""
        import torch
        import torchvision.io
        from torchvision import tv_tensors
        from torchvision.transforms import v2

        files = self._annotated_files()
        jitter = v2.ScaleJitter((SIZE, SIZE), SCALE, antialias=True)
        flip = v2.RandomHorizontalFlip()

        def load_sample(index):
            path, annotation = files[index % len(files)]
            photo = torchvision.io.decode_jpeg(torchvision.io.read_file(path), mode="RGB")
            height, width = photo.shape[1:]
            masks = tv_tensors.Mask(decode_masks(annotation["masks"], height, width))
            corners = annotation["boxes"][:, [1, 0, 3, 2]] * np.float32([width, height] * 2)
            boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(height, width))

            photo, masks, boxes = jitter(tv_tensors.Image(photo), masks, boxes)
            height, width = min(photo.shape[1], SIZE), min(photo.shape[2], SIZE)
            photo, masks, boxes = flip(*v2.RandomCrop((height, width))(photo, masks, boxes))

            padding = (0, SIZE - width, 0, SIZE - height)
            canvas = torch.zeros((SIZE, SIZE, 3), dtype=torch.uint8)
            canvas[:height, :width] = photo.permute(1, 2, 0)
            masks = torch.nn.functional.pad(masks, padding)
            return canvas, masks, boxes.numpy(), annotation["labels"]

        return peers.data_loader(load_sample, self.sample_count, self.batch_size, collate)

    def opencv(self):
        """Returns batches from OpenCV in a `DataLoader`, cropped first and not antialiased."""
        import torch

        cv2 = peers.single_threaded_opencv()
        files = self._annotated_files()

        def load_sample(index):
            path, annotation = files[index % len(files)]
            photo = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
            full_size = photo.shape[:2]
            (rows, columns), (height, width) = draw_window(*full_size)
            flip = random.random() < 0.5

            def paste(image, canvas, interpolation):
                target = canvas[:height, :width]
                part = image[rows, columns]
                cv2.resize(part, (width, height), dst=target, interpolation=interpolation)
                if flip:
                    cv2.flip(target, 1, dst=target)

            canvas = np.zeros((SIZE, SIZE, 3), np.uint8)
            paste(photo, canvas, cv2.INTER_LINEAR)
            masks = np.zeros((len(annotation["masks"]), SIZE, SIZE), np.uint8)
            decoded = decode_masks(annotation["masks"], *full_size)
            for mask, mask_canvas in zip(decoded, masks, strict=True):
                paste(mask, mask_canvas, cv2.INTER_NEAREST)

            corner = np.float32([rows.start, columns.start] * 2)
            extent = np.float32([rows.stop, columns.stop] * 2) - corner
            boxes = ((annotation["boxes"] * np.float32(full_size * 2) - corner) / extent).clip(0, 1)
            if flip:
                boxes[:, [1, 3]] = 1 - boxes[:, [3, 1]]
            return torch.from_numpy(canvas), torch.from_numpy(masks), boxes, annotation["labels"]

        return peers.data_loader(load_sample, self.sample_count, self.batch_size, collate)

    def stock(self, antialias=True):
        """Returns padded batches from stock TFDS records with PNG masks, cropped first."""
        import tensorflow as tf

        def augment(example):
            full_size = tf.io.extract_jpeg_shape(example["photo"])[:2]
            corner, extent, size = draw_window_in_graph(full_size)
            flip = tf.random.uniform([]) < 0.5

            window = tf.concat([corner, extent], axis=0)
            part = tf.io.decode_and_crop_jpeg(example["photo"], window, channels=3)
            resized = tf.cast(tf.image.resize(part, size, antialias=antialias), tf.uint8)
            photo = tf.cond(flip, lambda: tf.reverse(resized, [1]), lambda: resized)
            # Padding is faster here, in parallel and on whole rows, than in `padded_batch`.
            lines = tf.reshape(photo, [size[0], size[1] * 3])
            lines = tf.pad(lines, [[0, SIZE - size[0]], [0, (SIZE - size[1]) * 3]])

            masks = resize_masks_in_graph(example["objects/mask"], corner, extent, size, flip)

            pixels = example["objects/box"] * tf.cast(tf.tile(full_size, [2]), tf.float32)
            shifted = pixels - tf.cast(tf.tile(corner, [2]), tf.float32)
            boxes = tf.clip_by_value(shifted / tf.cast(tf.tile(extent, [2]), tf.float32), 0, 1)
            mirrored = tf.gather(boxes, [0, 3, 2, 1], axis=1) * [1, -1, 1, -1] + [0, 1, 0, 1]
            return {
                "photo": tf.reshape(lines, [SIZE * SIZE * 3]),
                "mask": tf.reshape(masks, [-1]),
                "box": tf.where(flip, mirrored, boxes),
                "label": example["objects/label"],
                "count": tf.size(example["objects/label"]),
            }

        def restore_shapes(batch):
            """Undoes the flattening, which lets `padded_batch` copy each leaf in one piece."""
            photos = tf.reshape(batch.pop("photo"), [self.batch_size, SIZE, SIZE, 3])
            masks = tf.reshape(batch["mask"], [self.batch_size, -1, SIZE, SIZE, 1])
            return {"photo": photos, "objects": {**batch, "mask": masks}}

        features = {
            "photo": tf.io.FixedLenFeature([], tf.string),
            "objects/mask": peers.list_feature([], tf.string),
            "objects/box": peers.list_feature([4], tf.float32),
            "objects/label": peers.list_feature([], tf.int64),
        }
        examples = peers.stock_records(self.folder / "stock", features).shuffle(self.sample_count)
        batches = peers.parallel_map(examples, augment).padded_batch(self.batch_size)
        return batches.map(restore_shapes).prefetch(tf.data.AUTOTUNE)

    def summarize(self, batch):
        photos = checked(batch["photo"], (self.batch_size, SIZE, SIZE, 3), np.uint8)
        objects = batch["objects"]
        masks, boxes, labels = (real_rows(objects, key) for key in ("mask", "box", "label"))
        counts, covered = [], []
        for its_masks, its_boxes, its_labels in zip(masks, boxes, labels, strict=True):
            count = len(its_labels)
            checked(its_masks, (count, SIZE, SIZE, 1), np.uint8)
            checked(its_boxes, (count, 4), np.float32)
            checked(its_labels, (count,), np.int64)
            counts.append(count)
            covered.append(its_masks[:, ::8, ::8].any(axis=0).mean())
        return {
            "objects in a photo": np.mean(counts),
            "pixel level": photos[:, ::8, ::8].mean(),
            "share of the canvas under a mask": np.mean(covered),
        }

    def floor_seconds(self):
        """Times JPEG and Zstandard, OpenCV's kernels, and one write of the real objects' output."""
        import imagecodecs
        import zstandard

        cv2 = peers.single_threaded_opencv()
        decompress = zstandard.ZstdDecompressor().decompress
        samples = []
        for path, annotation in self._annotated_files():
            width, height = PIL.Image.open(path).size
            decoded = decode_masks(annotation["masks"], height, width)
            masks = [zstandard.compress(mask.tobytes()) for mask in decoded]
            for _ in range(3):
                samples.append((data.read_bytes(path), masks, *draw_window(height, width)))
        photo_canvas = np.empty((SIZE, SIZE, 3), np.uint8)
        mask_canvas = np.empty((SIZE, SIZE), np.uint8)

        def write(part, canvas, height, width, interpolation):
            target = canvas[:height, :width]
            cv2.resize(part, (width, height), dst=target, interpolation=interpolation)
            canvas[:height, width:] = 0
            canvas[height:] = 0

        def work():
            for jpeg, masks, window, size in samples:
                photo = imagecodecs.jpeg8_decode(jpeg, outcolorspace="RGB")
                write(photo[window], photo_canvas, *size, cv2.INTER_LINEAR)
                for compressed in masks:
                    mask = np.frombuffer(decompress(compressed), np.uint8).reshape(photo.shape[:2])
                    write(mask[window], mask_canvas, *size, cv2.INTER_NEAREST)

        return peers.best_seconds(work, repeats=2) / len(samples)


def coco_photos(folder):
    """Returns the real photos, without the objects that COCO marks as crowds."""
    photos = []
    for split in ("train2017", "val2017"):
        coco = json.loads((folder / f"coco/annotations/instances_{split}.json").read_text())
        for info in coco["images"]:
            photo = Photo(data.read_bytes(folder / "coco" / split / info["file_name"]), [], [], [])
            for note in coco["annotations"]:
                if note["image_id"] != info["id"] or note["iscrowd"]:
                    continue
                mask = PIL.Image.new("L", (info["width"], info["height"]))
                for polygon in note["segmentation"]:
                    PIL.ImageDraw.Draw(mask).polygon(polygon, 1)
                x, y, width, height = note["bbox"]
                box = np.divide([y, x, y + height, x + width], [info["height"], info["width"]] * 2)
                photo.masks.append(np.atleast_3d(mask))
                photo.boxes.append(box.clip(0, 1))
                photo.labels.append(note["category_id"])
            photos.append(photo)
    return photos


def stand_ins(workloads):
    """Returns generated photos with COCO's sizes and numbers of objects."""
    frames = data.video_frames(workloads)
    photos = []
    for index, masks in enumerate(workloads["masks"].examples[:DISTINCT_PHOTOS]):
        height, width = masks[0].shape[:2] if masks else (480, 640)
        image = frames[index % len(frames)].resize((width, height))
        boxes = []
        for mask in masks:
            left, top, right, bottom = PIL.Image.fromarray(mask[..., 0]).getbbox()
            boxes.append(np.divide([top, left, bottom, right], [height, width] * 2))
        photos.append(Photo(data.to_jpeg(image, 95), masks, boxes, list(range(len(masks)))))
    return photos


def to_example(photo):
    """Returns a photo as a TFDS builder yields it."""
    import tensorflow_datasets as tfds

    objects = [
        {"mask": mask, "box": tfds.features.BBox(*box), "label": label}
        for mask, box, label in zip(photo.masks, photo.boxes, photo.labels, strict=True)
    ]
    return {"photo": io.BytesIO(photo.jpeg), "objects": objects}


def run_length_annotation(photo):
    """Returns a photo's objects as the `DataLoader` peers keep them in memory.

    COCO's run lengths go down the columns. The masks are transposed first, so that they decode
    straight into rows and the peers need not copy them.
    """
    import pycocotools.mask

    return {
        "masks": [pycocotools.mask.encode(mask[..., 0].T) for mask in photo.masks],
        "boxes": np.float32(photo.boxes).reshape(-1, 4),
        "labels": np.int64(photo.labels),
    }


def decode_masks(run_lengths, height, width):
    """Returns the masks of `run_length_annotation` as an array of shape `[N, H, W]`."""
    import pycocotools.mask

    if not run_lengths:
        return np.zeros((0, height, width), np.uint8)
    return pycocotools.mask.decode(run_lengths).T


def draw_window(full_height, full_width):
    """Draws the jitter and the crop as one: slices of the source, and the size they become."""
    scale = random.uniform(*SCALE) * SIZE / max(full_height, full_width)
    window, size = [], []
    for full in (full_height, full_width):
        scaled = int(full * scale)
        kept = min(scaled, SIZE)
        extent = round(full * kept / scaled)
        start = random.randint(0, full - extent)
        window.append(slice(start, start + extent))
        size.append(kept)
    return tuple(window), tuple(size)


def draw_window_in_graph(full_size):
    """Does what `draw_window` does in TensorFlow, and returns a corner, an extent and a size."""
    import tensorflow as tf

    full = tf.cast(full_size, tf.float32)
    scaled = tf.floor(full * tf.random.uniform([], *SCALE) * SIZE / tf.reduce_max(full))
    kept = tf.minimum(scaled, SIZE)
    extent = tf.cast(tf.round(full * kept / scaled), tf.int32)
    corner = tf.random.uniform([2], maxval=2**30, dtype=tf.int32) % (full_size - extent + 1)
    return corner, extent, tf.cast(kept, tf.int32)


def resize_masks_in_graph(pngs, corner, extent, size, flip):
    """Decodes PNG masks, and crops, resizes, flips and pads them to `[N, 640, 640]`.

    Two gathers take the nearest pixels faster than `tf.image.resize` does, and flip for free.
    """
    import tensorflow as tf

    def centres(axis):
        return corner[axis] + (2 * tf.range(size[axis]) + 1) * extent[axis] // (2 * size[axis])

    rows = centres(0)
    columns = tf.where(flip, centres(1)[::-1], centres(1))

    def resize(png):
        mask = tf.squeeze(tf.io.decode_png(png, channels=1), axis=2)
        mask = tf.gather(tf.transpose(tf.gather(mask, rows)), columns)
        return tf.pad(tf.transpose(mask), [[0, SIZE - size[0]], [0, SIZE - size[1]]])

    return tf.map_fn(resize, pngs, fn_output_signature=tf.TensorSpec((SIZE, SIZE), tf.uint8))


def collate(samples):
    """Stacks the photos, and leaves the objects in lists."""
    import torch.utils.data

    photos, masks, boxes, labels = zip(*samples, strict=True)
    masks = [its_masks[..., None] for its_masks in masks]
    objects = {"mask": masks, "box": list(boxes), "label": list(labels)}
    return {"photo": torch.utils.data.default_collate(photos), "objects": objects}


def real_rows(objects, key):
    """Returns an array for each photo, without padded objects, from any side's batch."""
    leaf = objects[key]
    if isinstance(leaf, list):
        return [np.asarray(row) for row in leaf]
    if hasattr(leaf, "sizes"):
        values, counts = leaf.values, leaf.lengths[0]
    else:
        values, counts = leaf, objects["count"]
    return [row[:count] for row, count in zip(np.asarray(values), np.asarray(counts), strict=True)]
