"""Real trainers, judged by the ids that reach the training step. See jobs/ for their processes."""

import itertools
import json
import signal

import numpy as np
import pytest
from helpers import ids, image, long
from jobs import launcher, steps_log

import tfds_seqfeat as sf

pytestmark = pytest.mark.slow


def killed_and_resumed(commands, variables, folder, kill_at):
    """Gives each rank's steps, from a job that saves every five and dies at `kill_at`."""

    def run(name, **more):
        each = [{**own, "RUN": name, **more} for own in variables()]
        codes, output = launcher.run(commands, folder, each)
        assert codes[-1] == -signal.SIGKILL if more else not any(codes), output
        return [steps_log.read(folder, name, rank) for rank in range(2)]

    first, resumed = run("first", KILL_AT=kill_at), run("resumed")
    saved_at = (kill_at - 1) // 5 * 5
    for before, after in zip(first, resumed, strict=True):
        assert before[saved_at : kill_at - 1] == after[: kill_at - 1 - saved_at] != []
    return [before[:saved_at] + after for before, after in zip(first, resumed, strict=True)]


def assert_each_once(ranks, expected, epochs=3):
    assert len(ranks[0]) == len(ranks[1])
    steps = len(ranks[0]) // epochs
    orders = [
        [number for log in ranks for step in log[n * steps : (n + 1) * steps] for number in step]
        for n in range(epochs)
    ]
    assert steps * epochs == len(ranks[0])
    assert list(map(sorted, orders)) == [sorted(expected)] * epochs
    assert len(set(map(tuple, orders))) == epochs


@pytest.mark.parametrize("trainer", ["accelerate", long("lightning")])
def test_the_detection_example_is_killed_and_resumes(real_data, tmp_path, trainer):
    pytest.importorskip("torchvision")
    pytest.importorskip(trainer)
    (notes,) = real_data.glob("coco/annotations/instances_train*.json")
    builder = sf.SequenceFolder(real_data / "coco", data_dir=tmp_path / "data")
    builder.download_and_prepare()
    command = ["detection_job.py", f"detection_{trainer}", builder.data_dir]
    if trainer == "accelerate":
        ranks = killed_and_resumed([command] * 2, lambda: launcher.as_torchrun(2), tmp_path, 13)
    else:  # It starts its other rank by itself.
        ranks = killed_and_resumed([command], lambda: [{"OMP_NUM_THREADS": 1}], tmp_path, 13)
    assert_each_once(ranks, [photo["id"] for photo in json.loads(notes.read_text())["images"]])


def test_the_manuals_trainer_is_killed_and_resumes(clips, tmp_path):
    pytest.importorskip("transformers")
    commands = [["transformers_job.py", clips.data_dir]] * 2
    ranks = killed_and_resumed(commands, lambda: launcher.as_torchrun(2), tmp_path, 28)
    assert_each_once(ranks, range(60))


def test_keras_on_two_jax_processes(build, tmp_path):
    pytest.importorskip("jax")
    builder = build({"id": np.int64}, [{"id": n} for n in range(24)])
    (port,) = launcher.free_ports(1)
    commands = [["keras_jax_job.py", builder.data_dir, 24, port, rank] for rank in range(2)]
    variables = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "RUN": "counts"}
    codes, output = launcher.run(commands, tmp_path, [variables] * 2)
    assert codes == [0, 0], output
    assert steps_log.read(tmp_path, "counts", 0) == [[2] * 24] * 2


def load(source, **arguments):
    usual = {"split": "train", "batch_size": 6, "shuffle": True}
    return sf.load_numpy(source, **{**usual, **arguments})


def lightning_steps(loader, folder, *, saving, resume=None, validation=None, tells_epoch=True):
    """Trains for three epochs in this process, and gives each step's ids."""
    import lightning
    import torch

    steps = []

    class Noting(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            steps.append(batch["id"].tolist())
            return self.model(batch["id"][:, None] / 100).sum()

        def train_dataloader(self):
            if tells_epoch:
                loader.set_epoch(self.trainer.fit_loop.epoch_progress.current.processed)
            return loader

        def validation_step(self, batch):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    checkpoints = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1, **saving
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=3, callbacks=[checkpoints], **quiet)
    trainer.fit(Noting(), val_dataloaders=validation, ckpt_path=resume)
    return steps


SAVING = {
    "every fifth step": {"every_n_train_steps": 5},
    "every fourth step": {"every_n_train_steps": 4},
    "at an epoch's end": {"save_on_train_epoch_end": True},
    "after validation": {"save_on_train_epoch_end": False},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_len", [True, False])
@pytest.mark.parametrize("when", SAVING)
def test_lightning_goes_on_from_any_checkpoint(clips, tmp_path, when, has_len):
    pytest.importorskip("lightning")

    def train(folder, resume=None):
        seed = None if "step" in when else 0  # At an epoch's end, Lightning loads no state.
        steps = None if has_len else sf.Filter(bool)
        dataset = load(clips, transform=steps, first_epoch=3, seed=seed)
        validation = load(clips, transform=sf.Filter(bool), split="train[:6]").to_torch()
        return lightning_steps(
            dataset.to_torch(lookahead=None if has_len else 1),
            folder,
            saving=SAVING[when],
            resume=resume,
            tells_epoch=not has_len,
            validation=validation if when == "after validation" else None,
        )

    whole = train(tmp_path / "whole")
    epochs = [list(itertools.chain(*whole[n : n + 10])) for n in (0, 10, 20)]
    assert list(map(sorted, epochs)) == [list(range(60))] * 3 and epochs[0] != epochs[1]
    checkpoints = {int(path.stem.partition("=")[2]): path for path in tmp_path.glob("whole/*")}
    assert len(checkpoints) >= 3
    for step in sorted(checkpoints.keys() - {30}):
        assert train(tmp_path / "again", checkpoints[step]) == whole[step:]


@pytest.mark.filterwarnings("ignore")
def test_lightning_needs_the_recipe_where_there_is_no_len(clips, tmp_path):
    pytest.importorskip("lightning")
    dataset, saving = load(clips, transform=sf.Filter(bool)), SAVING["at an epoch's end"]
    with pytest.raises(ValueError, match=r"would lose that batch.*lookahead=1"):
        lightning_steps(dataset.to_torch(), tmp_path, saving=saving)
    lightning_steps(dataset.to_torch(lookahead=1), tmp_path, saving=saving)
    resuming = {"saving": saving, "resume": tmp_path / "step=10.ckpt", "tells_epoch": False}
    with pytest.raises(ValueError, match=r"as its epoch 1.*set_epoch"):
        lightning_steps(dataset.to_torch(lookahead=1), tmp_path, **resuming)


def test_first_epoch_holds_under_accelerates_prepare(clips):
    accelerate, torch = pytest.importorskip("accelerate"), pytest.importorskip("torch")
    expected = [ids(load(clips, seed=0, first_epoch=n)) for n in (3, 4)]
    dataset = load(clips, seed=0, first_epoch=3).map(lambda batch: {"id": batch["id"]})
    for loader in (dataset.to_torch(), torch.utils.data.DataLoader(dataset, None)):
        prepared = accelerate.Accelerator(cpu=True).prepare(loader)
        assert [ids(prepared), ids(prepared)] == expected


def keras_epochs(dataset, epochs):
    """Fits a model on pairs of photos and ids, and gives the ids that each epoch trained on."""
    import keras
    import tensorflow as tf

    found = []

    def loss(numbers, predicted):
        tf.numpy_function(lambda x: found[-1].extend(x.astype(int).ravel().tolist()), [numbers], [])
        return predicted

    model = keras.Sequential(
        [keras.layers.Rescaling(1 / 255), keras.layers.GlobalMaxPooling2D(), keras.layers.Dense(1)]
    )
    model.compile("sgd", loss, jit_compile=False)
    start = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: found.append([]))
    model.fit(dataset, epochs=epochs, callbacks=[start], shuffle=False, verbose=0)
    return found


@pytest.fixture(scope="module")
def photos(build):
    written = [{"id": n, "photo": image(8 + n % 13, 8 + n % 9)} for n in range(300)]
    return build({"id": np.int64, "photo": sf.Image()}, written)


def pairs(reader, photos, **arguments):
    dataset = reader.load(photos, **arguments)
    return dataset.map(lambda batch: (batch["photo"].values, batch["id"]))


def test_keras_trains_on_every_example_in_every_epoch(photos, reader):
    batching = sf.Batching(max_pixels=2500)
    jitter = sf.ScaleJitter((16, 16), scale=(0.3, 2))
    dataset = pairs(reader, photos, batching=batching, transform=jitter, shuffle=True, seed=0)
    if reader.name == "numpy":  # There, Keras's TensorFlow back end lets only the rows vary.
        dataset = dataset.map(lambda pair: (pair[0][:, :2, :2], pair[1]))
    epochs = keras_epochs(dataset, 10)
    assert list(map(sorted, epochs)) == [list(range(300))] * 10
    assert len(set(map(tuple, epochs))) == 10


def test_keras_fixing_a_padded_size_names_sf_load(photos):
    import tensorflow as tf

    dataset = sf.load_numpy(photos, split="train", batch_size=13)
    dataset = dataset.map(lambda batch: (batch["photo"].values, batch["id"]))
    with pytest.raises(tf.errors.OpError, match=r"Give it sf\.load"):
        keras_epochs(dataset, 1)
