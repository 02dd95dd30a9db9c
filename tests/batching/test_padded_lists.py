"""`Padded` to and from nested lists, and `Padded` and `Patches` as PyTorch tensors."""

import warnings

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import tree
from helpers import assert_same, image

import tfds_seqfeat as sf

FEATURES = {
    "photo": sf.Image(),
    "lines": sf.Sequence(sf.Sequence(sf.Image())),
    "labels": sf.Sequence(np.int32),
    "boxes": sf.Sequence(tfds.features.BBoxFeature()),
    "words": sf.Sequence(np.str_),
}


def page(n):
    """Page 0 has only empty sequences."""
    return {
        "photo": image(2 + n, 5),
        "lines": [[image(1 + i, 2 + n, seed=j) for j in range(i)] for i in range(n)],
        "labels": list(range(1, n + 1)),
        "boxes": [np.float32([0, 0.1, 0.5, 1])] * n,
        "words": ["zero\0", "", "two"][:n],
    }


@pytest.fixture(scope="module")
def pages(build):
    return build(FEATURES, list(map(page, range(4))))


@pytest.fixture
def batch(pages):
    return next(iter(sf.load_numpy(pages, split="train", batch_size=4)))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("field", FEATURES)
def test_from_list_undoes_unpad(batch, field):
    assert_same(sf.Padded.from_list(batch[field].unpad()), batch[field])


@pytest.mark.parametrize("batch_size", [None, 1])
def test_like_gives_what_lists_cannot_tell(pages, batch_size):
    for example in sf.load_numpy(pages, split="train", batch_size=batch_size):
        for padded in example.values():
            assert_same(sf.Padded.from_list(padded.unpad(), like=padded), padded)


def test_like_keeps_the_axis_of_a_window(clips):
    windows = sf.load_numpy(
        clips, split="train", batch_size=9, transform=sf.Windows("frames", [0, 1])
    )
    frames = next(iter(windows))["frames"]["image"]
    assert_same(sf.Padded.from_list(frames.unpad(), like=frames), frames)


def test_sized_gives_sizes_to_elements_that_happen_to_agree():
    rows = [np.ones(3), np.ones(3)]
    assert sf.Padded.from_list(rows).sizes.shape == (2, 0)
    assert sf.Padded.from_list(rows, sized=1).sizes.tolist() == [[3], [3]]


def test_from_list_loses_nothing_of_mixed_dtypes():
    assert sf.Padded.from_list([[1], [0.5, 2]]).values.tolist() == [[1, 0], [0.5, 2]]


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([[1], 2], {}, r"item at \[1\] is a int.*equally deep"),
        ([np.ones(2), np.ones((2, 2))], {}, r"ranks \[1, 2\]"),
        ([np.ones((2, 2)), np.ones((2, 3))], {"sized": 1}, "sized= a number from 2 to 2"),
    ],
)
def test_from_list_refuses(lists, options, message):
    with pytest.raises(ValueError, match=message):
        sf.Padded.from_list(lists, **options)


@pytest.mark.parametrize("field", ["photo", "lines", "labels", "boxes"])
def test_tensors_stay_tensors_through_lists(torch, batch, field):
    lists = batch[field].to("cpu").unpad()
    again = sf.Padded.from_list(lists)
    assert {type(leaf) for leaf in tree.flatten([lists, again])} == {torch.Tensor}
    assert_same(lists, batch[field].unpad())
    assert_same(again, batch[field])


def test_gradients_pass_through_lists(torch):
    rows = [torch.ones(n, 2, requires_grad=True) for n in (1, 3)]
    first, second = sf.Padded.from_list(rows).unpad()
    (2 * first.sum() + 3 * second.sum()).backward()
    assert [row.grad.tolist() for row in rows] == [[[2, 2]], [[3, 3]] * 3]


def test_to_moves_every_member_of_arrays_and_of_tensors(torch, pages, batch):
    packing = sf.Packing("lines", patch_size=2, tokens=32)
    packed = next(iter(sf.load_numpy(pages, split="train", batch_size=1, batching=packing)))
    for arrays in (batch["lines"], packed["lines"]):
        tensors = arrays.to("cpu")
        assert tensors.values.data_ptr() == arrays.values.ctypes.data
        assert_same(tensors, arrays)
        for start in (arrays, tensors, torch.utils.data.default_convert(arrays)):
            moved = start.to("meta", non_blocking=True)
            tree.assert_same_structure(moved, arrays)
            assert {member.device.type for member in tree.flatten(moved)} == {"meta"}


def test_a_dtype_and_a_memory_format_apply_to_the_values_alone(torch, batch):
    lines = batch["lines"].to("meta", torch.float16).to(torch.float32)
    assert [x.dtype for x in tree.flatten(lines)] == [torch.float32, *[torch.int32] * 3]
    assert {member.device.type for member in tree.flatten(lines)} == {"meta"}
    photo = batch["photo"].to(memory_format=torch.channels_last)
    assert photo.values.is_contiguous(memory_format=torch.channels_last)


def test_to_leaves_text_alone(torch, batch):
    words = batch["words"].to("meta", torch.float32)
    assert words.values is batch["words"].values
    assert words.lengths[0].device.type == words.sizes.device.type == "meta"
    assert batch["words"].to("cpu").unpad()[3] == [b"zero\0", b"", b"two"]


def test_to_takes_flipped_arrays_and_those_of_tensorflow(torch, batch):
    flipped = batch["photo"]._replace(values=batch["photo"].values[:, :, ::-1])
    of_tensorflow = tree.map_structure(tf.constant, batch["lines"])
    with warnings.catch_warnings(action="error"):
        assert_same(flipped.to("cpu"), flipped)
        assert_same(of_tensorflow.to("cpu"), batch["lines"])
