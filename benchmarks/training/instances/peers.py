"""The peers of the instances job, and its floor."""

import random

import numpy as np
import PIL.Image

from benchmarks import timing
from benchmarks.training import data, peers
from benchmarks.training.instances.photos import annotated_files, decode_masks

SIZE = 640
SCALE = (0.1, 2.0)


def torchvision(job):
    """Returns batches from torchvision v2 in a `DataLoader`, with the objects left in lists."""
    import torch
    import torchvision.io
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    files = annotated_files(job.folder)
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

    return peers.data_loader(load_sample, job.sample_count, job.batch_size, collate)


def opencv(job):
    """Returns batches from OpenCV in a `DataLoader`, cropped first and not antialiased."""
    import torch

    cv2 = peers.single_threaded_opencv()
    files = annotated_files(job.folder)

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

    return peers.data_loader(load_sample, job.sample_count, job.batch_size, collate)


def stock(job, antialias=True):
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
        photos = tf.reshape(batch.pop("photo"), [job.batch_size, SIZE, SIZE, 3])
        masks = tf.reshape(batch["mask"], [job.batch_size, -1, SIZE, SIZE, 1])
        return {"photo": photos, "objects": {**batch, "mask": masks}}

    features = {
        "photo": tf.io.FixedLenFeature([], tf.string),
        "objects/mask": peers.list_feature([], tf.string),
        "objects/box": peers.list_feature([4], tf.float32),
        "objects/label": peers.list_feature([], tf.int64),
    }
    examples = peers.stock_records(job.folder / "stock", features).shuffle(job.sample_count)
    batches = peers.parallel_map(examples, augment).padded_batch(job.batch_size)
    return batches.map(restore_shapes).prefetch(tf.data.AUTOTUNE)


def floor_seconds(job):
    """Times JPEG and Zstandard, OpenCV's kernels, and one write of the real objects' output."""
    import imagecodecs
    import zstandard

    cv2 = peers.single_threaded_opencv()
    decompress = zstandard.ZstdDecompressor().decompress
    samples = []
    for path, annotation in annotated_files(job.folder):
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

    return timing.best_seconds(work, repeats=2) / len(samples)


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
