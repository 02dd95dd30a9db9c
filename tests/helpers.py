"""Real builders around test data, and comparisons of what comes back.

Spawned workers import this module, so it does not import TensorFlow at the top.
"""

import dataclasses
import fractions
import io
import itertools
import json
import os
import pathlib
import struct
import subprocess
import sys
import tempfile
import traceback

import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
import tifffile
import tree

import tfds_seqfeat as sf

REAL_DATA = pathlib.Path(
    os.environ.get("TFDS_SEQFEAT_REAL_DATA", pathlib.Path(__file__).parents[2] / "shared" / "data")
)


def slow(*values, id=None):
    """A case for `parametrize` that runs only under `-m slow`."""
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


def long(*values, id=None):
    """A slow case for `parametrize` that CI leaves out."""
    return pytest.param(*values, id=id, marks=[pytest.mark.slow, pytest.mark.long])


def sweep(cases, *, quick, in_ci=None):
    """Marks cases as slow unless they are in `quick`, and as long after the first `in_ci`."""
    cases = list(cases)
    assert set(quick) <= set(cases)
    return [
        case if case in quick else slow(case) if case in cases[:in_ci] else long(case)
        for case in cases
    ]


def build(data_dir, features, examples, *, shards=1, file_format="tfrecord", supervised_keys=None):
    """Builds `examples` in order, and gives the dataset as another process would find it."""

    class Sample(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features)
                if type(features) is dict
                else features,
                supervised_keys=supervised_keys,
                disable_shuffling=True,
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate(examples)

    builder = Sample(data_dir=data_dir, file_format=file_format)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(num_shards=shards))
    return tfds.builder_from_directory(builder.data_dir)


@dataclasses.dataclass
class Reader:
    """`sf.load` or `sf.load_numpy`, giving NumPy arrays either way."""

    name: str

    def load(self, source, split="train", **arguments):
        load = sf.load if self.name == "tf" else sf.load_numpy
        return load(source, split=split, **arguments)

    def iterate(self, source, **arguments):
        return map(to_numpy, self.load(source, **arguments))

    def __call__(self, source, **arguments):
        return list(self.iterate(source, **arguments))

    @property
    def error(self):
        """What a fault in the data raises."""
        import tensorflow as tf

        return tf.errors.OpError if self.name == "tf" else (ValueError, OSError)


def to_numpy(structure):
    return tree.map_structure(lambda x: x.numpy() if hasattr(x, "numpy") else x, structure)


def image(height, width, channels=3, dtype=np.uint8, seed=0):
    """No pixel is zero, so none looks like padding."""
    rng = np.random.default_rng([seed, height, width])
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=(height, width, channels)).astype(dtype)
    # Odd seeds give noise, and even ones rows alike enough to be stored as differences.
    first = rng.integers(
        1, np.iinfo(dtype).max - 3, (height if seed % 2 else 1, width, channels), dtype
    )
    return first + rng.integers(0, 4, (height, width, channels), dtype)


def photo(height, width):
    """Smooth, so that JPEG keeps it well, and different under every turn and flip."""
    rows, columns = np.mgrid[:height, :width]
    planes = [rows * 200 // height, columns * 200 // width, (rows + 2 * columns) % 64 * 2]
    return np.stack(planes, -1).astype(np.uint8)


def file_bytes(pixels, kind, **options):
    picture = pixels if isinstance(pixels, PIL.Image.Image) else PIL.Image.fromarray(pixels)
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def assert_same(found, expected):
    """Nested lists and dicts of arrays. Where an array is expected: its shape, dtype and bits."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype != object:
        found = np.asarray(found)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert found.tobytes() == expected.tobytes()
    else:
        np.testing.assert_array_equal(found, expected)


def round_trip(feature, value):
    features = tfds.features.FeaturesDict({"x": feature})
    return features.deserialize_example_np(features.serialize_example({"x": value}))["x"]


def unbatched(batches):
    """The real examples of dict batches, unpadded."""

    def row(node, i):
        return (
            {key: row(child, i) for key, child in node.items()}
            if isinstance(node, dict)
            else node[i]
        )

    def unpadded(node):
        if isinstance(node, dict):
            return {key: unpadded(child) for key, child in node.items()}
        return node.unpad() if isinstance(node, sf.Padded | sf.Ragged) else node

    found = []
    for batch in batches:
        real = batch.get("example_mask", np.ones(rows_of(batch), bool))
        fields = unpadded({key: value for key, value in batch.items() if key != "example_mask"})
        found += [row(fields, i) for i in np.flatnonzero(real)]
    return found


def rows_of(batch):
    return len(tree.flatten(batch)[0])


def ids(batches):
    return [
        int(i) for batch in batches for i in batch["id"][batch.get("example_mask", slice(None))]
    ]


def interrupted(dataset, count, path):
    """Reads `count` batches, and the rest with an iterator that resumes from there."""
    import tensorflow as tf

    first, second = iter(dataset), iter(dataset)
    head = list(itertools.islice(first, count))
    if isinstance(dataset, tf.data.Dataset):
        saved = tf.train.Checkpoint(iterator=first).save(path)
        tf.train.Checkpoint(iterator=second).restore(saved)
    else:
        second.set_state(json.loads(json.dumps(first.get_state())))
    return list(map(to_numpy, [*head, *second]))


def refusal(loader, kind=ValueError):
    """Gives the message of the error that one of a PyTorch loader's first batches raises."""
    with pytest.raises(kind) as caught:
        list(itertools.islice(loader, 2))
    # If the garbage collector were left to end the workers, it would wait seconds for each.
    traceback.clear_frames(caught.tb)
    message = str(caught.value)
    del caught
    return message


def run_python(code, *arguments, **options):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def clip_example(number):
    count, height = number * 7 % 10, 2 + number % 5 * 3
    frames = [
        image(height + i % 2, 3 + number % 4 * 4, seed=number + 100 * i) for i in range(count)
    ]
    return {"id": number, "frames": {"image": frames, "time": list(range(count))}}


CLIP_FEATURES = {"id": np.int64, "frames": sf.Sequence({"image": sf.Image(), "time": np.int32})}
CLIPS = [clip_example(number) for number in range(60)]


def video_bytes(frames, kind="mp4", codec="libx264", *, rate=10, times=None, setup=None, **options):
    """`times` are in milliseconds, and `setup` is given the stream before it is written."""
    import av

    with tempfile.NamedTemporaryFile() as file:
        with av.open(file.name, "w", kind, options=options) as container:
            quality = {} if codec in ("mpeg4", "ffv1") else {"crf": "10"}
            stream = container.add_stream(codec, rate, options=quality)
            encoder = stream.codec_context
            encoder.height, encoder.width = frames[0].shape[:2]
            encoder.pix_fmt = "yuv420p"
            if times:
                stream.time_base = encoder.time_base = fractions.Fraction(1, 1000)
            if setup:
                setup(stream)
            for n, pixels in enumerate(frames):
                if pixels.shape[-1] == 3:
                    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                else:
                    frame = av.VideoFrame.from_ndarray(pixels[..., 0], encoder.pix_fmt)
                frame.pts = times[n] if times else n
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return file.read()


def grey_frames(count, height=16, width=24):
    """Frame n is all `20 * n + 10`, which any codec keeps well enough to tell it by."""
    return [np.full((height, width, 3), 20 * n + 10, np.uint8) for n in range(count)]


def frame_numbers(frames):
    return [round((float(np.mean(frame)) - 10) / 20) for frame in frames]


def write_tree(root, files):
    """Arrays are saved as their suffix says, bytes as they are, and None makes a folder."""
    for name, content in files.items():
        path = root / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif content is not None:
            PIL.Image.fromarray(content).save(path)


def blocky_jpeg(height, width, across, down):
    """A JPEG of flat blocks whose luma is sampled `across` x `down`, which Pillow cannot write."""

    def segment(marker, content):
        return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content

    bits, last = "", [0, 0, 0]
    for top, left in itertools.product(range(0, height, 8 * down), range(0, width, 8 * across)):
        lumas = [(0, (top + y) // 16 + left // 32) for y in range(0, 8 * down, 8)]
        blocks = [luma for luma in lumas for _ in range(across)]
        for plane, value in [*blocks, (1, left // 16 - 20), (2, 30 - top // 16)]:
            change, last[plane] = value - last[plane], value
            size = abs(change).bit_length()
            digits = f"{change % (2**size - 1 if change < 0 else 2**size):0{size}b}" if size else ""
            bits += f"{size:04b}{digits}0"
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    planes = bytes([1, across << 4 | down, 0, 2, 0x11, 0, 3, 0x11, 0])
    segments = [
        segment(0xDB, bytes([0] + [8] * 64)),
        segment(0xC0, struct.pack(">BHHB", 8, height, width, 3) + planes),
        segment(0xC4, bytes([0x00, 0, 0, 0, 12, *[0] * 12, *range(12)])),
        segment(0xC4, bytes([0x10, 1, *[0] * 15, 0])),
        segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
    ]
    return b"\xff\xd8" + b"".join(segments) + scan + b"\xff\xd9"
