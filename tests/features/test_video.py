"""sf.Video, and video files in folders."""

import io
import re
import tracemalloc

import av
import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import (
    assert_same,
    frame_numbers,
    grey_frames,
    image,
    photo,
    round_trip,
    run_python,
    unbatched,
    video_bytes,
    write_tree,
)

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

CONTAINERS = {
    "mp4": ("mp4", "libx264"),
    "mov": ("mov", "libx264"),
    "mkv": ("matroska", "libx264"),
    "webm": ("webm", "libvpx-vp9"),
    "avi": ("avi", "mpeg4"),
    "avi with B-frames": ("avi", "libx264"),
}
MP4 = video_bytes(grey_frames(10))


def decoded(value, **options):
    return round_trip(sf.Video(**options), value)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_container_gives_its_frames_in_order(kind):
    data = video_bytes(grey_frames(10), *CONTAINERS[kind])
    assert frame_numbers(decoded(data)) == list(range(10))
    assert frame_numbers(decoded(data, fps=5)) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("share", [0.3, 0.7, 0.99])
def test_a_truncated_file_is_refused(kind, share):
    options = {"movflags": "faststart"} if kind == "mov" else {}
    data = video_bytes([image(32, 32, seed=n) for n in range(20)], *CONTAINERS[kind], **options)
    with pytest.raises(ValueError, match="truncated"):
        decoded(data[: int(len(data) * share)])


def test_a_trailer_and_a_live_recording_are_no_truncation():
    assert len(decoded(MP4 + b"notes of the camera")) == 10
    assert len(decoded(video_bytes(grey_frames(10), "webm", "libvpx-vp9", live="1"))) == 10


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def recorded_live(kind, codec, **options):
    """Gives a file whose writer could not go back to fill in lengths, and where its frames lie."""
    with av.open(pipe := Pipe(), "w", kind, options=options) as container:
        stream = container.add_stream(codec, 10, width=16, height=16)
        stream.codec_context.gop_size = 3
        for n in range(8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image(16, 16, seed=n), "rgb24")))
        container.mux(stream.encode())
    data = pipe.getvalue()
    with av.open(io.BytesIO(data)) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    return data, [range(data.rindex(x), data.rindex(x) + len(x)) for x in packets]


def as_a_browser_records(data):
    """Blanks the length of each of WebM's clusters."""
    data, cluster = bytearray(data), b"\x1f\x43\xb6\x75"
    for at in (found.end() for found in re.finditer(cluster, bytes(data))):
        width = 9 - data[at].bit_length()
        data[at : at + width] = ((2 << 7 * width) - 1).to_bytes(width)
    return bytes(data)


@pytest.mark.parametrize(
    ("kind", "codec", "options", "change"),
    [
        ("webm", "libvpx", {"live": "1"}, bytes),
        ("webm", "libvpx", {"live": "1"}, as_a_browser_records),
        ("matroska", "libx264", {}, bytes),
        ("avi", "mpeg4", {}, bytes),
        ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}, bytes),
    ],
)
def test_a_live_recording_that_ends_inside_a_frame_is_refused(kind, codec, options, change):
    data, places = recorded_live(kind, codec, **options)
    data = change(data)
    for trailer in (b"", bytes(40), b"notes of the camera"):
        assert len(decoded(data + trailer)) == len(places) == 8
    for place in places:
        for end in (place.start - 5 * (kind == "webm"), place.start + 1, place.stop - 1):
            with pytest.raises(ValueError, match="truncated"):
                decoded(data[:end])


def test_paths_file_objects_and_frames(tmp_path):
    (path := tmp_path / "no suffix").write_bytes(MP4)
    for value in (path, str(path), io.BytesIO(MP4), grey_frames(10), np.stack(grey_frames(10))):
        assert frame_numbers(decoded(value)) == list(range(10))
    feature = sf.Sequence(sf.Image(shape=(None, None, 1)))
    assert np.shape(round_trip(feature, path)) == (10, 16, 24, 1)


@pytest.mark.parametrize("degrees", [90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_phones_rotation(degrees, mirrored):
    def setup(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    (plain,) = decoded(video_bytes([photo(32, 48)]))
    (turned,) = decoded(video_bytes([photo(32, 48)], setup=setup))
    assert_same(turned, np.rot90(plain, degrees // 90)[:, :: -1 if mirrored else 1])


@pytest.mark.parametrize(("space", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
@pytest.mark.parametrize("full_range", [False, True])
def test_colour_range_and_matrix(space, red, blue, full_range):
    colour = np.array([200, 40, 90])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = (colour[[2, 0]] - luma) / (2 - 2 * np.array([blue, red]))
    yuv = (
        [luma, *chroma + 128] if full_range else [luma / 255 * 219 + 16, *chroma / 255 * 224 + 128]
    )
    planes = np.repeat(np.rint(yuv).astype(np.uint8), [256, 64, 64]).reshape(24, 16)
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", 10, options={"qp": "0"})
        stream.codec_context.width = stream.codec_context.height = 16
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        for tagged in (frame, stream.codec_context):
            tagged.colorspace, tagged.color_range = space, 1 + full_range
        container.mux([*stream.encode(frame), *stream.encode()])
    assert np.abs(decoded(file.getvalue())[0].astype(int) - colour).max() <= 1


@pytest.mark.parametrize("kind", ["mp4", "mkv"])
def test_a_variable_frame_rate(kind):
    data = video_bytes(grey_frames(6), *CONTAINERS[kind], times=[0, 30, 60, 500, 540, 1000])
    assert frame_numbers(decoded(data)) == list(range(6))
    assert frame_numbers(decoded(data, fps=4)) == [0, 2, 3, 4, 5]


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le", "yuv444p10le"])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_saturated_colours_at_every_depth(pixel_format, dtype, scale):
    def setup(stream):
        stream.codec_context.pix_fmt = pixel_format

    colours = [(0, 255, 0), (200, 120, 40), (255, 255, 255), (255, 0, 255), (0, 0, 0), (0, 0, 255)]
    frames = [np.full((18, 22, 3), colour, np.uint8) for colour in colours]
    found = decoded(video_bytes(frames, setup=setup), dtype=dtype)
    assert np.abs(np.divide(found, scale) - frames).max() <= 4


@pytest.mark.parametrize("kind", ["mp4", "matroska", "avi"])
def test_a_title_that_is_not_utf8(kind):
    def setup(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "cafe noir"

    data = video_bytes(grey_frames(3), kind, setup=setup)
    assert b"cafe noir" in data
    assert_same(decoded(data.replace(b"cafe noir", "café noir".encode("latin-1"))), decoded(data))


def test_an_unknown_codec_is_refused():
    data = video_bytes(grey_frames(3), "avi", "ffv1").replace(b"FFV1", b"ABCD")
    with pytest.raises(ValueError, match="no video that can be decoded"):
        decoded(data)


def test_depth_videos_stay_exact():
    def setup(stream):
        stream.codec_context.pix_fmt = "gray16le"

    depths = [image(16, 16, 1, np.uint16, seed=n) for n in range(3)]
    data = video_bytes(depths, "matroska", "ffv1", setup=setup)
    assert_same(decoded(data, shape=(3, 16, 16, 1), dtype=np.uint16), depths)


def test_resizing_is_that_of_the_reader(build):
    frames, resize = [photo(40, 60)], sf.Resize(min_side=30)
    builder = build({"video": sf.Video()}, [{"video": frames}])
    (example,) = sf.load_numpy(builder, split="train", transform=[resize])
    assert_same(decoded(frames, resize=resize), list(example["video"].values))
    assert np.shape(decoded(MP4, shape=(10, 8, 8, 3), resize=(8, 8))) == (10, 8, 8, 3)


def test_one_frame_is_in_memory_at_a_time():
    data, feature = video_bytes([np.zeros((240, 320, 3), np.uint8)] * 100), sf.Video()
    feature.encode_example(MP4)
    tracemalloc.start()
    assert len(feature.encode_example(data)) == 100
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 240 * 320 * 3


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: sf.Video(ffmpeg_extra_args=["-r", "5"]), "fps= .* resize="),
        (lambda: sf.Video(shape=(4, 4, 3)), "rank 4"),
        (lambda: sf.Video(fps=0), "fps must be"),
        (lambda: sf.Video(resize=256), r"sf.Resize\(min_side=256\)"),
        (lambda: sf.Video(resize=sf.Resize(min_side=[4, 8])), "one min_side"),
        (lambda: decoded(MP4, shape=(3, None, None, 3)), "Got 10 != 3"),
        (lambda: sf.Image().encode_example(MP4), "a video, not one image"),
        (lambda: decoded(b"#EXTM3U\nhttp://localhost:9/a.ts"), "not a readable image"),
        (lambda: decoded(b"FLV\1" + bytes(60)), "Flash Video files are not read"),
    ],
)
def test_refusals(act, message):
    with pytest.raises(ValueError, match=message):
        act()


@pytest.fixture(scope="module")
def videos(build):
    video = sf.Video(fps=5, resize=sf.Resize(max_side=12), doc="A clip.")
    return build({"video": video}, [{"video": MP4}, {"video": []}])


def test_it_reads_as_a_sequence_of_images(videos, reader):
    feature = videos.info.features["video"]
    assert isinstance(feature, tfds.features.Video) and isinstance(feature, sf.Video)
    assert (feature.fps, feature.doc.desc, len(feature.encode_example(MP4))) == (5, "A clip.", 5)
    full, empty = unbatched(reader(videos, batch_size=2))
    assert frame_numbers(full["video"]) == [0, 2, 4, 6, 8] and empty["video"] == []
    shapes = [example["video"].shape for example in videos.as_dataset("train")]
    assert shapes == [(5, 8, 12, 3), (0, 0, 0, 3)]


def test_numpy_needs_no_tensorflow(videos):
    code = """if True:
        import sys, tfds_seqfeat as sf
        (batch,) = sf.load_numpy(sys.argv[1], split="train", batch_size=2)
        print(batch["video"].values.shape, "tensorflow" in sys.modules)
        """
    assert run_python(code, videos.data_dir) == "(2, 5, 8, 12, 3) False\n"


def test_class_folders_of_videos_to_augmented_batches(tmp_path, reader, capsys):
    files = {
        "run/a.mp4": MP4,
        "run/b.MOV": MP4,
        "walk/c.webm": video_bytes(grey_frames(4), *CONTAINERS["webm"]),
    }
    write_tree(tmp_path / "actions", {**files, "walk/d/0.png": grey_frames(1)[0]})
    options = ["--labels", "--fps", "5", "--min-side", "8", "--encoding", "jpeg"]
    assert (
        main(
            [
                "build",
                str(tmp_path / "actions"),
                "--data-dir",
                str(tmp_path),
                "--name",
                "a",
                *options,
            ]
        )
        == 0
    )
    printed = capsys.readouterr().out
    assert printed.index("Expected size") < printed.index("Built")
    steps = [sf.Spread(2), sf.RandomResizedCrop(6), sf.RandomFlip()]
    (batch,) = reader("a", data_dir=tmp_path, batch_size=4, transform=steps)
    assert batch["images"].values.shape == (4, 2, 6, 6, 3)
    found = {x["name"]: (x["label"], frame_numbers(x["images"])) for x in unbatched([batch])}
    assert found == {b"a": (0, [2, 6]), b"b": (0, [2, 6]), b"c": (1, [0, 2]), b"d": (1, [0, 0])}


def test_a_truncated_video_is_a_bad_file(tmp_path):
    write_tree(tmp_path / "in", {"a.mp4": MP4, "b.mp4": MP4[:-200]})
    with pytest.raises(ValueError, match=r"(?s)1 bad files.*b\.mp4: the video is truncated"):
        sf.SequenceFolder(tmp_path / "in", data_dir=tmp_path / "out").download_and_prepare()
    builder = sf.SequenceFolder(tmp_path / "in", data_dir=tmp_path / "out", skip_bad=True)
    builder.download_and_prepare()
    assert builder.info.splits["train"].num_examples == len(builder.bad_files) == 1
