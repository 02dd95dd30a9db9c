"""What only the tf.data reader promises: specs, pure graph, checkpoints and its consumers."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import assert_same, ids, slow, sweep, to_numpy, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat import Batching

BUSY = {"shuffle": True, "seed": 4, "epochs": 2, "clip": {"frames": sf.Clip(4, start="random")}}


@pytest.mark.parametrize(
    ("arguments", "shape", "count"),
    [
        ({}, [None, None, None, 3], 60),
        ({"batch_size": 7, "epochs": 2}, [None, None, None, None, 3], 18),
        slow({"batch_size": 6}, [6, None, None, None, 3], 10),
        slow(
            {"batch_size": 40, "batching": Batching(remainder="drop")}, [40, None, None, None, 3], 1
        ),
        ({"batch_size": 7, "batching": Batching(static_shapes=True)}, [7, 9, 15, 15, 3], 9),
        slow(
            {"batch_size": 7, "batching": Batching(padded_shapes={"frames": [9]}), "shard": (0, 2)},
            [None, 9, None, None, 3],
            5,
        ),
        slow({"batch_size": 60, "batching": Batching(buckets=3)}, [None, None, None, None, 3], 3),
        ({"batch_size": 7, "resize": {"frames": sf.Resize(size=(2, 5))}}, [None, None, 2, 5, 3], 9),
    ],
)
def test_spec_and_cardinality(clips, arguments, shape, count):
    dataset = sf.load(clips, split="train", **arguments)
    spec = dataset.element_spec["frames"]["image"]
    assert spec.values.shape.as_list() == shape
    assert spec.sizes.shape.as_list() == [*shape[:-3], 2]
    assert dataset.cardinality() == count == sum(1 for _ in dataset)


def test_spec_is_never_guessed_from_a_sample(build):
    builder = build({"x": sf.Sequence(np.int32)}, [{"x": [1] * n} for n in [512] * 999 + [7]])
    dataset = sf.load(builder, split="train", batch_size=1, batching=Batching(buckets=2))
    assert dataset.element_spec["x"].values.shape[1] is None
    assert [len(batch["x"].values[0]) for batch in dataset].count(7) == 1


def test_fixed_shapes_are_plain_tensors(build):
    builder = build(
        {"x": sf.Sequence(sf.Image(shape=(2, 2, 1)), length=3)},
        [{"x": np.ones((3, 2, 2, 1), "u1")}],
    )
    dataset = sf.load(builder, split="train", batch_size=1, clip={"x": sf.Clip(2)})
    assert dataset.element_spec == {"x": tf.TensorSpec([1, 2, 2, 2, 1], tf.uint8)}
    assert next(iter(dataset))["x"].numpy().all()


@pytest.mark.slow
def test_xla_compiles_once_for_each_bucket(clips):
    @tf.function(jit_compile=True)
    def step(frames):
        return tf.reduce_sum(tf.cast(frames.pixel_mask(), tf.int32))

    dataset = sf.load(
        clips,
        split="train",
        batching=Batching(max_pixels=5000, buckets=3, static_shapes=True),
        **BUSY,
    )
    assert len([step(batch["frames"]["image"]) for batch in dataset]) > 6
    assert step.experimental_get_tracing_count() == 3


PIPELINES = {
    "tfds": lambda clips: clips.as_dataset(
        split="train", read_config=tfds.ReadConfig(try_autocache=False)
    ),
    "plain": lambda clips: sf.load(clips, split="train", batch_size=5, shuffle=True, epochs=2),
    "buckets": lambda clips: sf.load(
        clips, split="train", batching=Batching(max_pixels=3000, buckets=4), **BUSY
    ),
    "packing": lambda clips: sf.load(
        clips,
        split="train",
        batch_size=1,
        batching=sf.Packing("frames/image", patch_size=4, tokens=99),
        **BUSY,
    ),
    "mixture": lambda clips: sf.load(
        {clips: 1, clips.data_dir: 2}, split="train", batch_size=9, **BUSY
    ),
    "rebatch": lambda clips: sf.rebatch(sf.load(clips, split="train", batch_size=3, **BUSY), 7),
    "transform": lambda clips: sf.load(
        clips,
        split="train",
        batch_size=4,
        batching=Batching(buckets=2, batch_count_multiple=4),
        transform=lambda x: x,
        **BUSY,
    ),
}


@pytest.mark.parametrize("name", sweep(PIPELINES, quick=["buckets"], in_ci=4))
def test_checkpoint_resumes_exactly(clips, tmp_path, name):
    iterator = iter(PIPELINES[name](clips))
    assert len(list(itertools.islice(iterator, 3))) == 3
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "state")
    rest = list(map(to_numpy, iterator))
    resumed = iter(PIPELINES[name](clips))
    tf.train.Checkpoint(iterator=resumed).restore(path)
    assert len(rest) > 5
    assert_same(list(map(to_numpy, resumed)), rest)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        slow({"batching": Batching(buckets=4)}),
        slow({"batching": Batching(buckets=4), "clip": BUSY["clip"]}),
    ],
)
def test_data_service_delivers_each_example_once(clips, arguments):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    config = service.WorkerConfig(dispatcher.target.partition("://")[2], heartbeat_interval_ms=50)
    workers = [service.WorkerServer(config) for _ in range(2)]
    dataset = sf.load(
        clips,
        split="train",
        batch_size=4,
        shuffle=True,
        read_config=tfds.ReadConfig(assert_cardinality=False, enable_ordering_guard=False),
        **arguments,
    )
    dataset = dataset.apply(service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target))
    assert sorted(ids(list(map(to_numpy, dataset)))) == list(range(60))
    del workers


class MeanColour(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1, kernel_initializer="zeros")

    def call(self, frames):
        real = tf.cast(frames["image"].pixel_mask(), tf.float32)[..., None]
        total = tf.reduce_sum(tf.cast(frames["image"].values, tf.float32) / 255 * real, [1, 2, 3])
        return self.dense(total / tf.maximum(tf.reduce_sum(real, [1, 2, 3]), 1))[:, 0]


@pytest.mark.slow
def test_keras_fits_on_two_replicas(clips):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        model = MeanColour()
        model.compile(keras.optimizers.SGD(0.1), "mse")
    options = Batching(max_pixels=9000, buckets=2, batch_size_multiple=2)
    dataset = sf.load(clips, split="train", batching=options, as_supervised=True)
    dataset = dataset.map(lambda x, y, mask: (x, tf.ones_like(y), tf.cast(mask, tf.float32)))
    losses = model.fit(dataset, epochs=2, shuffle=False, verbose=0).history["loss"]
    assert losses[1] < losses[0] / 2


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"buckets": 3}, slow({"buckets": 3, "static_shapes": True})])
def test_replicas_split_batches_between_them(clips, options):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    dataset = sf.load(
        clips, split="train", batch_size=8, batching=Batching(batch_size_multiple=2, **options)
    )
    distributed = strategy.experimental_distribute_dataset(dataset)
    parts = [
        to_numpy(part)
        for batch in distributed
        for part in strategy.experimental_local_results(batch)
    ]
    assert_same(unbatched(parts), unbatched(map(to_numpy, dataset)))


@pytest.mark.slow
def test_epochs_under_a_global_seed_of_zero(clips):
    tf.random.set_seed(0)
    try:
        found = ids(
            map(
                to_numpy,
                sf.load({clips: 1, clips.data_dir: 1}, split="train", batch_size=9, **BUSY),
            )
        )
    finally:
        tf.random.set_seed(None)
    assert sorted(found) == sorted([*range(60)] * 4)


def test_each_iteration_is_shuffled_anew(clips):
    dataset = sf.load(clips, split="train", batch_size=60, shuffle=True, seed=0)
    assert ids(map(to_numpy, dataset)) != ids(map(to_numpy, dataset))


@pytest.mark.slow
def test_load_inside_tf_function_with_a_transform_that_needs_autograph(clips):
    def halve_odd(example):
        number = example["id"]
        if number % 2 == 1:
            number //= 2
        return {"id": number, "time": example["frames"]["time"]}

    @tf.function
    def total():
        result = tf.constant(0, tf.int64)
        for batch in sf.load(
            clips, split="train", batching=Batching(max_tokens=50), transform=halve_odd, **BUSY
        ):
            result += tf.reduce_sum(batch["id"])
        return result

    assert total() == 2 * sum(n // 2 if n % 2 else n for n in range(60))
