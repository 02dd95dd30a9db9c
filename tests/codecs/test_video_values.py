"""The values and the timing of a video's frames, whatever its pixel format and its clock."""

import io
import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import assert_same, round_trip

import tfds_seqfeat as sf

LOSSLESS = {
    "libx264": {"qp": "0"},
    "libx264rgb": {"qp": "0"},
    "libx265": {"x265-params": "lossless=1:log-level=none"},
    "libvpx-vp9": {"lossless": "1"},
}


def encoded(frames, codec="ffv1", kind=None, rate=10, colour_range=0, **options):
    file, kind = io.BytesIO(), kind or ("mov" if codec == "png" else "matroska")
    with av.open(file, "w", kind, options=options) as container:
        stream = container.add_stream(codec, rate, options=LOSSLESS.get(codec, {}))
        encoder = stream.codec_context
        encoder.width, encoder.height = frames[0].width, frames[0].height
        encoder.pix_fmt, encoder.color_range = frames[0].format.name, colour_range
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            frame.color_range = colour_range
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def holding(values, pixel_format):
    """A frame with these very numbers in its grey, luma or RGB planes, and no colour."""
    frame = av.VideoFrame(values.shape[1], values.shape[0], pixel_format)
    layout, bits = frame.format, frame.format.components[0].bits
    dtype = (">u2" if layout.is_big_endian else "<u2") if bits > 8 else "u1"
    for number, plane in enumerate(frame.planes):
        rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)
        rows[:, : plane.width] = values if number == 0 or layout.is_rgb else 1 << bits - 1
    return frame


def converted(pixels, pixel_format):
    return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format=pixel_format)


def tiled(*labels):
    return np.resize(labels, (18, 34))


def as_mask(data, dtype=np.uint16):
    return np.array(round_trip(sf.Sequence(sf.Mask(dtype=dtype)), data))[..., 0]


@pytest.mark.parametrize(
    "pixel_format",
    ["yuv440p", "yuv420p", "yuv422p10le", *(f"yuv420p{bits}le" for bits in (9, 10, 12, 14, 16))],
)
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_colours_at_odd_sizes(pixel_format, dtype, scale):
    colours = [(179, 113, 72), (0, 255, 0), (255, 255, 255), (0, 0, 255), (0, 0, 0)]
    for size in [(18, 33), (17, 32), (15, 21)]:
        frames = [np.full((*size, 3), colour, np.uint8) for colour in colours]
        data = encoded([converted(frame, pixel_format) for frame in frames])
        found = round_trip(sf.Video(dtype=dtype), data)
        assert np.abs(np.divide(found, scale) - frames).max() <= 2


@pytest.mark.parametrize("pixel_format", ["gray10le", "gray16le", "gbrp12le", "rgb48le"])
def test_grey_or_rgb_of_more_than_8_bits_is_not_cut(pixel_format):
    data = encoded([converted(np.full((16, 16, 3), 100, np.uint8), pixel_format)])
    with pytest.raises(ValueError, match=r"cut to 8. Declare dtype=np\.uint16"):
        round_trip(sf.Video(), data)


def test_lossless_16_bit_colour_is_exact():
    pixels = np.random.default_rng(0).integers(0, 1 << 16, (17, 33, 3), np.uint16)
    for codec, pixel_format in [("ffv1", "rgb48le"), ("png", "rgb48be")]:
        data = encoded([av.VideoFrame.from_ndarray(pixels, pixel_format)], codec)
        assert_same(round_trip(sf.Video(dtype=np.uint16), data), [pixels])
        assert_same(round_trip(sf.Sequence(sf.Image(dtype=np.uint16, role="mask")), data), [pixels])


@pytest.mark.parametrize(
    ("codec", "pixel_format"),
    [
        *(
            ("ffv1", f"{family}{bits}le")
            for family in ("gray", "yuv420p", "gbrp")
            for bits in (9, 10, 12, 14, 16)
        ),
        ("ffv1", "gray"),
        ("ffv1", "yuv444p"),
        ("png", "gray16be"),
        ("libx264", "gray"),
        ("libx264", "gray10le"),
        ("libx264", "yuv420p"),
        ("libx265", "gray12le"),
        ("libvpx-vp9", "yuv420p"),
    ],
)
@pytest.mark.parametrize("colour_range", [0, 1, 2], ids=["untagged", "limited", "full"])
def test_a_mask_has_the_stored_values(codec, pixel_format, colour_range):
    top = (1 << av.VideoFormat(pixel_format).components[0].bits) - 1
    masks = [tiled(0, 1, 2, 16, 17, 100, min(1500, top), min(4000, top), top), tiled(16, 100)]
    frames = [holding(mask, pixel_format) for mask in masks]
    data = encoded(frames, codec, colour_range=colour_range)
    np.testing.assert_array_equal(as_mask(data), masks)


@pytest.mark.parametrize("kind", ["mp4", "matroska", "avi"])
def test_grey_h264_is_known_by_its_stream_and_not_by_its_values(kind):
    mask = tiled(16, 17, 100)
    data = encoded([holding(mask, "gray")], "libx264", kind)
    np.testing.assert_array_equal(as_mask(data, np.uint8), [mask])


def test_masks_with_interleaved_values_a_palette_or_one_bit():
    mask = tiled(0, 1, 2, 200).astype(np.uint8)
    palette = np.random.default_rng(0).integers(0, 256, (256, 4), np.uint8)
    for frame, codec, expected in [
        (converted(np.dstack([mask] * 3), "bgr0"), "ffv1", mask),
        (holding(mask, "gray").reformat(format="ya8"), "png", mask),
        (holding(mask, "yuv422p").reformat(format="uyvy422"), "rawvideo", mask),
        (av.VideoFrame.from_ndarray((mask, palette), "pal8"), "png", mask),
        (holding(mask % 2 * 255, "gray").reformat(format="monob"), "png", mask % 2),
    ]:
        np.testing.assert_array_equal(as_mask(encoded([frame], codec, "avi")), [expected])


@pytest.mark.parametrize("pixel_format", ["gray", "pal8", "bgr24"])
def test_a_mask_in_an_uncompressed_avi_that_is_stored_bottom_up(pixel_format):
    mask = np.arange(18 * 12, dtype=np.uint8).reshape(18, 12)
    if pixel_format == "pal8":
        frame = av.VideoFrame.from_ndarray((mask, np.zeros((256, 4), np.uint8)), "pal8")
    else:
        frame = holding(mask, "gray").reformat(format=pixel_format)
    data = encoded([frame], "rawvideo", "avi", flipped_raw_rgb="1")
    expected = mask if pixel_format == "gray" else mask[::-1]
    np.testing.assert_array_equal(as_mask(data), [expected])


def in_limited_range(*labels):
    pixels = np.dstack([tiled(*labels).astype(np.uint8)] * 3)
    return encoded([converted(pixels, "yuv420p")], "libx264", "mp4")


def test_labels_in_the_limited_range_are_restored():
    np.testing.assert_array_equal(as_mask(in_limited_range(0, 1, 2, 255)), [tiled(0, 1, 2, 255)])


def test_labels_that_cannot_be_restored_are_refused():
    with pytest.raises(ValueError, match=r"19 stands for no single label.*-pix_fmt gray"):
        as_mask(in_limited_range(0, 3, 4))
    with pytest.raises(ValueError, match="does not show whether"):
        as_mask(in_limited_range(50, 100))
    with pytest.raises(ValueError, match="channels differ"):
        as_mask(encoded([converted(np.full((16, 16, 3), (200, 0, 0), np.uint8), "yuv420p")]))


CLOCKS = {
    "mp4": {"codec": "libx264", "kind": "mp4"},
    "mkv": {"codec": "libx264", "kind": "matroska"},
    "live webm": {"codec": "libvpx-vp9", "kind": "webm", "live": "1"},
    "mp4 in milliseconds": {"codec": "libx264", "kind": "mp4", "video_track_timescale": "1000"},
    "QuickTime": {"codec": "libx264", "kind": "mov", "video_track_timescale": "600"},
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("nominal", [24, 30, 60])
def test_no_frame_falls_between_the_ticks_of_a_rounded_clock(clock, nominal):
    rate, count = Fraction(nominal * 1000, 1001), 120
    frames = [holding(np.full((16, 16), number), "yuv420p") for number in range(count)]
    data = encoded(frames, rate=rate, colour_range=2, **CLOCKS[clock])

    def numbers(fps):
        video = sf.Video(shape=(None, None, None, 1), use_colormap=True, fps=fps)
        return [int(frame.max()) for frame in round_trip(video, data)]

    assert numbers(round(float(rate), 3)) == numbers(float(rate)) == list(range(count))
    faster = numbers(nominal)
    assert len(faster) == count + 1 and sorted(set(faster)) == list(range(count))
    assert {b - a for a, b in itertools.pairwise(numbers(nominal / 2))} == {1, 2}
