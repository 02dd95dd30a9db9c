"""clip, resize, transform and decoders, in both readers."""

import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import CLIPS, Reader, assert_same, file_bytes, ids, image, photo, unbatched

import tfds_seqfeat as sf


@pytest.mark.parametrize("batching", [None, sf.Batching(buckets=3)])
def test_clip_cuts_all_leaves_alike(clips, reader, batching):
    clip = {"frames/image": sf.Clip(3, stride=2, start=1)}
    found = unbatched(reader(clips, batch_size=8, batching=batching, clip=clip, shuffle=True))
    assert len(found) == 60
    for example in found:
        written = CLIPS[example["id"]]["frames"]
        assert_same(example["frames"], {key: values[1::2][:3] for key, values in written.items()})


def test_random_clip_takes_every_whole_window(clips, reader):
    arguments = {
        "batch_size": 40,
        "clip": {"frames": sf.Clip(3, 2, "random")},
        "seed": 5,
        "epochs": 12,
    }
    found, starts = unbatched(reader(clips, **arguments)), set()
    for example in found:
        written, times = CLIPS[example["id"]]["frames"]["image"], example["frames"]["time"]
        start = times[0] if times else 0
        assert len(times) == min(3, len(written[::2]))
        assert_same(example["frames"]["image"], written[start::2][:3])
        starts |= {start} if len(written) == 9 else set()
    assert starts == {0, 1, 2, 3, 4}
    assert_same(unbatched(reader(clips, **arguments)), found)


def test_clip_of_outer_and_inner_sequences(build, reader):
    feature = sf.Sequence({"words": sf.Sequence(np.int32), "n": np.int32})
    builder = build(
        {"lines": feature}, [{"lines": {"words": [[1, 2, 3], [], [4, 5]], "n": [7, 8, 9]}}]
    )
    (inner,) = unbatched(reader(builder, batch_size=1, clip={"lines/words": sf.Clip(1, start=1)}))
    assert inner["lines"] == {"words": [[2], [], [5]], "n": [7, 8, 9]}
    (outer,) = unbatched(reader(builder, batch_size=1, clip={"lines": sf.Clip(5, start=1)}))
    assert outer["lines"] == {"words": [[], [4, 5]], "n": [8, 9]}


def test_budget_counts_sizes_after_clip_and_resize(clips, reader):
    batches = reader(
        clips,
        batching=sf.Batching(max_pixels=320, buckets=1),
        clip={"frames": sf.Clip(2)},
        resize={"frames": sf.Resize(size=(4, 4))},
    )
    assert [batch["frames"]["image"].values.shape for batch in batches] == [(10, 2, 4, 4, 3)] * 6


def test_resizing_a_mask_invents_no_label(build, reader):
    mask = np.random.default_rng(0).choice(np.int32([3, 70000]), (9, 20, 1))
    builder = build({"m": sf.Mask(dtype=np.int32)}, [{"m": mask}])
    for size in [(4, 7), (18, 40)]:
        (found,) = unbatched(reader(builder, batch_size=1, resize={"m": sf.Resize(size=size)}))
        expected = PIL.Image.fromarray(mask[..., 0]).resize(
            size[::-1], PIL.Image.Resampling.NEAREST
        )
        assert_same(found["m"][..., 0], np.asarray(expected))


@pytest.mark.slow
def test_max_side_shrinks_and_the_readers_agree(build):
    big, exif = photo(200, 300), PIL.Image.Exif()
    exif[0x0112] = 6
    frames = [
        big,
        big,
        file_bytes(big, "JPEG", quality=95),
        file_bytes(big, "JPEG", quality=95, exif=exif),
        photo(5, 9),
        image(0, 60),
    ]
    features = {
        "x": sf.Sequence(sf.Image()),
        "depth": sf.Image(shape=(None, None, 1), dtype=np.uint16),
    }
    builder = build(features, [{"x": frames, "depth": big[..., 0] * np.uint16(200)}])
    resize = dict.fromkeys(features, sf.Resize(max_side=30))
    ((tf_found,), (np_found,)) = (
        unbatched(Reader(name)(builder, batch_size=1, resize=resize)) for name in ("tf", "numpy")
    )
    assert [x.shape[:2] for x in tf_found["x"]] == [(20, 30)] * 3 + [(30, 20), (5, 9), (0, 30)]
    for one, other in zip(
        [*tf_found["x"], tf_found["depth"]], [*np_found["x"], np_found["depth"]], strict=True
    ):
        np.testing.assert_allclose(one, other, atol=1)
    expected = np.asarray(PIL.Image.fromarray(big).resize((30, 20), PIL.Image.Resampling.BILINEAR))
    np.testing.assert_allclose(tf_found["x"][0], expected, atol=1)
    assert np.abs(tf_found["x"][2].astype(int) - expected).mean() < 4
    assert np.abs(tf_found["x"][3].astype(int) - np.rot90(expected, -1)).mean() < 4
    assert_same(tf_found["x"][4], photo(5, 9))


def test_transform_runs_before_buckets_and_budgets(clips, reader):
    def every_other(example):
        return {
            "id": example["id"],
            "time": example["frames"]["time"].values[::2] + 1,
            "image": example["frames"]["image"],
        }

    batches = reader(
        clips,
        batching=sf.Batching(max_pixels=4000, max_tokens=30),
        transform=every_other,
        shuffle=True,
    )
    assert sorted(ids(batches)) == list(range(60))
    assert all(np.prod(batch["image"].values.shape[:4]) <= 4000 for batch in batches)
    for example in unbatched(batches):
        written = CLIPS[example["id"]]["frames"]
        assert example["time"] == [time + 1 for time in written["time"][::2]]
        assert_same(example["image"], written["image"])


def test_transform_with_static_shapes_and_filler(clips, reader):
    options = sf.Batching(
        static_shapes=True, batch_count_multiple=4, padding_values={"frames/time": -1}
    )
    assert_same(
        reader(clips, batch_size=25, batching=options, transform=lambda example: example),
        reader(clips, batch_size=25, batching=options),
    )


@pytest.mark.parametrize("cut", [np.s_[:1], np.s_[:, :1]])
def test_transform_that_leaves_lengths_or_sizes_behind_is_refused(clips, reader, cut):
    def crop(example):
        frames = example["frames"]["image"]
        return {"x": frames._replace(values=frames.values[cut])}

    with pytest.raises(
        reader.error, match=r"x: after the transform, axis \d of its values has\W+1"
    ):
        reader(clips, batch_size=4, transform=crop)


class FirstChannel(tfds.decode.Decoder):
    def decode_example(self, stored):
        return self.feature.decode_example(stored)[..., :1]

    def decode_example_np(self, stored):
        return self.feature.decode_example_np(stored)[..., :1]


def test_custom_decoder(clips, reader):
    found = unbatched(
        reader(
            clips, split="train[1:8]", batch_size=4, decoders={"frames": {"image": FirstChannel()}}
        )
    )
    for example, written in zip(found, CLIPS[1:8], strict=True):
        assert_same(
            example["frames"]["image"], [frame[..., :1] for frame in written["frames"]["image"]]
        )


def test_skip_and_partial_decoding(clips, reader):
    decoders = tfds.decode.PartialDecoding(
        {"frames": {"image"}}, {"frames": {"image": tfds.decode.SkipDecoding()}}
    )
    found = unbatched(reader(clips, batch_size=8, decoders=decoders))
    stored = list(map(sf.Image().encode_example, CLIPS[1]["frames"]["image"]))
    assert found[1] == {"frames": {"image": stored}}
