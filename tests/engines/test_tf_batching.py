"""sf.padded_batch and sf.rebatch on any tf.data dataset."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from helpers import CLIPS, assert_same, rows_of, slow, to_numpy, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat import Batching

Pair = collections.namedtuple("Pair", "left right")


def counting(stop=6):
    return tf.data.Dataset.range(stop, output_type=tf.int32)


def listed(dataset):
    return list(map(to_numpy, dataset))


@pytest.mark.parametrize(
    ("example", "shapes", "values"),
    [
        (lambda n: tf.fill([n], n), None, None),
        (lambda n: tf.fill([n], n), [7], -1),
        (
            lambda n: (tf.fill([n, 2], n), tf.fill([n], "a")),
            ([None, 2], tf.TensorShape([9])),
            (-1, "<pad>"),
        ),
        (lambda n: {"a": tf.ones([n, n]), "b": {"c": n}}, {"a": [-1, 8], "b": {"c": []}}, 5),
        (
            lambda n: Pair(tf.fill([2, n], True), tf.range(n)),
            Pair([2, None], tf.constant([6], tf.int64)),
            None,
        ),
    ],
)
@pytest.mark.parametrize("drop", [False, True])
def test_values_equal_tf_datas(example, shapes, values, drop):
    dataset = counting().map(example)
    options = Batching(
        padded_shapes=shapes, padding_values=values, remainder="drop" if drop else "keep"
    )
    ours = sf.padded_batch(dataset, 4, options)
    if isinstance(values, int) and isinstance(shapes, dict):
        values = {"a": 5.0, "b": {"c": 5}}
    theirs = dataset.padded_batch(4, shapes, values, drop)

    def dense(node):
        if isinstance(node, sf.Padded):
            return node.values
        if isinstance(node, dict):
            return {key: dense(child) for key, child in node.items()}
        return tuple(map(dense, node)) if isinstance(node, tuple) else node

    assert_same(list(map(dense, listed(ours))), listed(theirs))
    assert ours.cardinality() == theirs.cardinality()
    for own, other in zip(
        *map(tf.nest.flatten, (dense(ours.element_spec), theirs.element_spec)), strict=True
    ):
        assert own.shape.is_subtype_of(other.shape)


def test_unknown_axes_become_lengths_and_sizes():
    (batch,) = listed(
        sf.padded_batch(counting(3).map(lambda n: (tf.ones([n, n + 1, 3]), tf.ones([2, n]), n)), 3)
    )
    assert_same(
        batch[0][1:], ((np.int32([0, 1, 2]),), np.int32([[[0], [0]], [[2], [0]], [[3], [3]]]))
    )
    assert_same(batch[1][1:], ((), np.int32([[2, 0], [2, 1], [2, 2]])))
    assert batch[2].tolist() == [0, 1, 2]


def test_ragged_tensors():
    rows = [[[b"a"], [], [b"b", b"c"]], [], [[b"d"]]]
    dataset = tf.data.Dataset.from_tensor_slices(
        {"x": tf.ragged.constant(rows), "y": tf.ragged.constant([[1], [], [2, 3]])}
    )
    (batch,) = listed(sf.padded_batch(dataset, 3))
    assert (batch["x"].unpad(), batch["y"].unpad()) == (rows, [[1], [], [2, 3]])


def test_rank_beyond_tf_datas_limit():
    dataset = counting(4).map(lambda n: tf.fill([n, 1, 2, 1, 1, 1, 1, 1, n + 1], n))
    batches = sf.padded_batch(dataset, 3, Batching(pad_to_multiple=2))
    for found in (batches, sf.rebatch(batches, 2)):
        rows = [row for batch in found for row in batch.unpad()]
        assert_same(rows, [list(x.numpy()) for x in dataset])


def test_padded_examples_batch_as_load_does(clips):
    options = Batching(max_pixels=4000, buckets=4, batch_size_multiple=2, batch_count_multiple=5)
    batches = listed(sf.padded_batch(sf.load(clips, split="train"), batching=options))
    assert len(batches) % 5 == 0
    assert_same(sorted(unbatched(batches), key=lambda example: example["id"]), CLIPS)
    assert all(
        np.prod(batch["frames"]["image"].values.shape[:4]) <= 4000
        or batch["example_mask"].sum() == 1
        for batch in batches
    )


def test_budget_holds_for_examples_unlike_the_sample():
    dataset = counting(2400).map(lambda n: tf.fill([tf.maximum(n - 2100, 3)], n))
    batches = listed(sf.padded_batch(dataset, batching=Batching(max_tokens=1000)))
    assert sorted(n for batch in batches for n in batch.values[:, 0]) == list(range(2400))
    assert max(batch.values.size for batch in batches) <= 1000
    assert len(batches) < 100


def test_static_shapes_come_from_an_exact_scan():
    dataset = counting(2400).map(lambda n: tf.ones([3 + n // 2399]))
    values, mask = sf.padded_batch(dataset, 7, Batching(static_shapes=True)).element_spec
    assert (values.values.shape, mask.shape) == ([7, 4], [7])
    with pytest.raises(ValueError, match="never ends"):
        sf.padded_batch(dataset.repeat(), 7, Batching(static_shapes=True))


def test_padded_batch_refusals():
    rows = counting().map(lambda n: tf.ones([n, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"holds\W+5\W.*allows\W+3"):
        list(sf.padded_batch(rows, 6, Batching(padded_shapes=[3, 2])))
    with pytest.raises(ValueError, match=r"axis 1 the size 1, but its shape is \(None, 2\)"):
        sf.padded_batch(rows, 6, Batching(padded_shapes=[None, 1]))
    with pytest.raises(ValueError, match="not a scalar"):
        sf.padded_batch(rows, 6, Batching(padding_values=np.zeros(2)))
    with pytest.raises(TypeError, match="SparseTensorSpec"):
        sf.padded_batch(rows.map(tf.sparse.from_dense), 2)
    with pytest.raises(ValueError, match=r"use sf\.rebatch"):
        sf.padded_batch(sf.padded_batch(rows, 2), 2)


def test_a_batch_past_the_limit_is_refused_before_it_is_allocated():
    lines = counting(2).map(lambda n: tf.ones(tf.roll([1, 2**21], n, 0), tf.uint8))
    with pytest.raises(tf.errors.InvalidArgumentError, match="would take over"):
        list(sf.padded_batch(lines, 2))


@pytest.mark.parametrize("size", [1, 3, 4])
def test_rebatch_finds_rows_wherever_a_new_batch_starts(size):
    bounds = np.cumsum([0, 1, 11, 2, 0, 7, 3, 6, 5])
    batches = counting(len(bounds) - 1).map(
        lambda n: tf.range(tf.gather(bounds, n), tf.gather(bounds, n + 1))
    )
    rows = list(range(bounds[-1]))
    found = [batch.tolist() for batch in listed(sf.rebatch(batches, size))]
    assert found == [rows[start : start + size] for start in range(0, len(rows), size)]


def test_rebatch_keeps_every_row_of_plain_batches():
    batches = [np.arange(6).reshape(2, 3), np.zeros((0, 9), int), np.arange(6).reshape(3, 2)]
    dataset = tf.data.Dataset.from_generator(
        lambda: batches, output_signature=tf.TensorSpec([None, None], tf.int64)
    )
    assert [batch.unpad() for batch in sf.rebatch(dataset, 3)] == [
        [[0, 1, 2], [3, 4, 5], [0, 1]],
        [[2, 3], [4, 5]],
    ]


@pytest.mark.parametrize(
    ("before", "after"), [(7, 5), slow(16, 4), slow(3, 20), slow(1, 61), slow(60, 1)]
)
def test_rebatch_equals_batching_at_that_size(clips, before, after):
    padding = {"frames/time": -1}
    arguments = {"split": "train", "batching": Batching(padding_values=padding)}
    found = sf.rebatch(
        sf.load(clips, batch_size=before, **arguments), after, padding_values=padding
    )
    assert_same(listed(found), list(sf.load_numpy(clips, batch_size=after, **arguments)))


@pytest.mark.slow
def test_rebatch_of_uneven_batches_and_its_cardinality(clips):
    uneven = sf.load(clips, split="train", batching=Batching(max_pixels=3000))
    assert list(map(rows_of, sf.rebatch(uneven, 25))) == [25, 25, 10]
    assert sf.rebatch(sf.load(clips, split="train", batch_size=6), 25).cardinality() == 3


def test_a_saved_and_loaded_dataset_keeps_its_lengths(tmp_path):
    batches = sf.padded_batch(counting(4).map(lambda n: {"x": tf.range(n), "n": n}), 4)
    batches.save(str(tmp_path))
    loaded = tf.data.Dataset.load(str(tmp_path))
    examples = loaded.flat_map(tf.data.Dataset.from_tensor_slices)
    for result in (sf.rebatch(loaded, 3), sf.padded_batch(examples, 3)):
        rows = [row for batch in result for row in batch["x"].unpad()]
        assert [list(row) for row in rows] == [[], [0], [0, 1], [0, 1, 2]]
    (batch,) = tf.data.Dataset.load(str(tmp_path), batches.element_spec)
    assert int(batch["x"].mask().numpy().sum()) == 6
