"""OpenVLA's and openpi's pipelines, as docs/robots.md gives them, against plain loops."""

import io
import itertools
import pathlib
import re

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, file_bytes, unbatched

import tfds_seqfeat as sf

PAGE = pathlib.Path(__file__).parents[2] / "docs/robots.md"
CAMERAS = ("image_0", "image_1", "image_2")
VOCAB_SIZE, EOS = 1000, 2
NUMPY = Reader("numpy")


@pytest.fixture(scope="module")
def page():
    """What the page's blocks define, leaving out those that read batches."""
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if "sf.load" not in code:
            exec(compile(code, PAGE.name, "exec"), names)
    return names


def made_up_episode(rng, length, instruction):
    """The arm rests for steps 2 to 11, and one of its joints never moves."""
    action = rng.normal(0, 0.02, (length, 7)).astype(np.float32)
    action[2:12] = action[:, 4] = 0
    state = (action + rng.normal(0, 0.01, (length, 7)) * (np.arange(7) != 4)).cumsum(0)
    action[:, 6] = rng.choice([0, 0.02, 0.3, 0.7, 0.97, 1], length)

    def frame():
        coarse = PIL.Image.fromarray(rng.integers(60, 160, (5, 8, 3), np.uint8))
        return file_bytes(np.asarray(coarse.resize((64, 36), PIL.Image.BICUBIC)), "JPEG")

    return [
        {
            "observation": {**{name: frame() for name in CAMERAS}, "state": np.float32(state[t])},
            "action": action[t],
            "language_instruction": instruction,
        }
        for t in range(length)
    ]


@pytest.fixture(scope="module", params=["stand-in", "bridge_dataset"])
def dataset(request, build):
    if request.param == "bridge_dataset":
        folder = request.getfixturevalue("real_data") / "bridge_dataset/1.0.0"
        return {"source": folder, "split": "train"}
    vector = tfds.features.Tensor(shape=(7,), dtype=np.float32)
    camera = tfds.features.Image(shape=(36, 64, 3), encoding_format="jpeg")
    step = {
        "observation": {**dict.fromkeys(CAMERAS, camera), "state": vector},
        "action": vector,
        "language_instruction": tfds.features.Text(),
    }
    rng = np.random.default_rng(0)
    tasks = [
        (20, " Open the_Drawer"),
        (9, ""),
        (1, "go"),
        (2, "stop"),
        (11, "wipe"),
        (18, "x" * 60),
    ]
    episodes = [{"steps": made_up_episode(rng, *task)} for task in tasks]
    builder = build({"steps": tfds.features.Dataset(step)}, episodes)
    return {"source": pathlib.Path(builder.data_dir), "split": "train"}


@pytest.fixture(scope="module")
def episodes(dataset):
    """The stored episodes, read with none of our code."""
    found = []
    (path,) = dataset["source"].glob("*-train.tfrecord-*")
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        stored = tf.train.Example.FromString(record).features.feature
        episode = {name: stored[f"steps/observation/{name}"].bytes_list.value for name in CAMERAS}
        episode["text"] = [
            x.decode() for x in stored["steps/language_instruction"].bytes_list.value
        ]
        for name, key in [("action", "steps/action"), ("state", "steps/observation/state")]:
            episode[name] = np.float32(stored[key].float_list.value).reshape(-1, 7)
        found.append(episode)
    return found


def encode(text):
    return list(text.encode())


def stretched(file, box=(0, 0, 224, 224)):
    """Gives a part of an image that has been resized to 224x224, at that size again."""
    image = PIL.Image.open(io.BytesIO(file))
    box = np.multiply(box, image.size * 2) / 224
    return np.asarray(image.resize((224, 224), PIL.Image.BILINEAR, tuple(box)))


def letterbox(file):
    image = PIL.Image.open(io.BytesIO(file))
    height = 224 * image.height // image.width
    canvas, top = np.zeros((224, 224, 3), np.uint8), (224 - height) // 2
    canvas[top : top + height] = image.resize((224, height), PIL.Image.BILINEAR)
    return canvas


def looks_like(found, expected):
    return np.abs(found.astype(np.int16) - expected).max() <= 2


def relabelled_actions(episode):
    """Gives the actions of all steps but the first and the last."""
    state, gripper, actions = episode["state"], episode["action"][:, 6], []
    for t in range(1, len(state) - 1):
        later = [value for value in gripper[t:] if value < 0.05 or value > 0.95]
        held = round(later[0]) if later else gripper[-1]
        actions.append(np.float32([*(state[t + 1, :6] - state[t, :6]), held]))
    return actions


def openvla_reference(episodes):
    every = np.array([action for x in episodes for action in relabelled_actions(x)])
    low, high = np.float32(np.quantile(np.float64(every), [0.01, 0.99], axis=0))
    for episode in (x for x in episodes if any(x["text"])):
        for t, action in enumerate(relabelled_actions(episode), 1):
            answer = []
            for i, value in enumerate(action):
                if every[:, i].min() == every[:, i].max():
                    value = 0
                elif i < 6:
                    value = min(max(2 * (value - low[i]) / (high[i] - low[i] + 1e-8) - 1, -1), 1)
                answer.append(VOCAB_SIZE - (np.linspace(-1, 1, 256) <= value).sum())
            task = episode["text"][t].lower()
            prompt = encode("In: What action should the robot take to " + task + "?\nOut: ")
            tokens = [*prompt, *answer, EOS]
            yield episode["image_0"][t], tokens, [-100] * (len(tokens) - 8) + tokens[-8:]


def openpi_reference(episodes):
    def widened(name, values):
        every = np.concatenate([episode[name] for episode in episodes])
        low, high = np.quantile(np.float64(every), [0.01, 0.99], axis=0)
        result = np.zeros((*values.shape[:-1], 32))
        result[..., :7] = (values - low) / (high - low + 1e-6) * 2 - 1
        return result

    for episode in (x for x in episodes if any(x["text"])):
        last = len(episode["action"]) - 1
        for t, text in enumerate(episode["text"]):
            chunk = np.array([episode["action"][min(t + k, last)] for k in range(16)])
            if np.abs(chunk[:8, :6]).max() > 1e-3:
                yield {
                    "files": [episode[name][t] for name in CAMERAS],
                    "state": widened("state", episode["state"][t]),
                    "action": widened("action", chunk),
                    "tokens": encode(re.sub("[_\n]", " ", text.strip()) + "\n")[:48],
                }


def colour_map(found, plain):
    """Fits one affine map of colours. Gives its mean error, and its gain on grey."""
    found, plain = (x[::4, ::4].reshape(-1, 3).astype(float) for x in (found, plain))
    unclipped = ((found > 0) & (found < 255)).all(axis=1)
    found, plain = found[unclipped], np.pad(plain[unclipped], [(0, 0), (0, 1)], constant_values=1)
    matrix = np.linalg.lstsq(plain, found)[0]
    return np.abs(plain @ matrix - found).mean(), matrix[:3].sum(0).mean()


def test_openvla(page, dataset, episodes):
    options = page["openvla"](dataset, encode, VOCAB_SIZE, EOS, augment=False)
    batches = NUMPY(**options, batch_size=16)
    expected = openvla_reference(episodes)
    for sample, (file, tokens, labels) in zip(unbatched(batches), expected, strict=True):
        assert (list(sample["tokens"]), list(sample["labels"])) == (tokens, labels)
        assert looks_like(sample["image"], stretched(file))
    padding = np.concatenate([x["labels"].values[~x["labels"].mask()] for x in batches])
    assert set(padding.tolist()) == {-100}


def test_openvlas_augmentation_is_a_crop_and_a_map_of_colours(page, dataset, episodes):
    options = page["openvla"](dataset, encode, VOCAB_SIZE, EOS)
    batch = next(NUMPY.iterate(**options, batch_size=3, seed=0))
    side, corners, gains = 213, set(), []  # That is nine tenths of the area.
    for image, (file, *_) in zip(batch["image"], openvla_reference(episodes), strict=False):
        fits = {
            (x, y): colour_map(image, stretched(file, (x, y, x + side, y + side)))
            for x, y in itertools.product(range(225 - side), repeat=2)
        }
        corner = min(fits, key=fits.get)
        error, gain = fits[corner]
        assert error < 0.6 and 0.8**2 < gain < 1.2**2
        corners.add(corner)
        gains.append(gain)
    assert len(corners) > 1 and np.ptp(gains) > 0.03


def openpi_options(page, dataset, reader, **options):
    if reader.name == "numpy":
        return page["openpi"](dataset, encode, **options)
    return page["openpi_in_graph"](dataset, lambda x: tf.io.decode_raw(x, tf.uint8), **options)


def test_openpi(page, dataset, episodes, reader):
    options = openpi_options(page, dataset, reader, augment=False)
    samples, picks = unbatched(reader(**options, batch_size=16, seed=0)), []
    for sample, expected in zip(samples, openpi_reference(episodes), strict=True):
        for name in ("state", "action"):
            np.testing.assert_allclose(sample["steps"][name], expected[name], rtol=1e-4, atol=1e-4)
        assert list(sample["tokens"]) == expected["tokens"]
        *outer, wrist = map(letterbox, expected["files"])
        assert looks_like(sample["wrist"], wrist)
        picks.append([looks_like(sample["base"], image) for image in outer].index(True))
    assert 0.25 < np.mean(picks) < 0.75


def test_openpis_augmentation_is_a_map_of_colours(page, dataset, episodes):
    batch = next(NUMPY.iterate(**page["openpi"](dataset, encode), batch_size=8, seed=0))
    gains = []
    for image, expected in zip(batch["base"], openpi_reference(episodes), strict=False):
        error, gain = min(colour_map(image, letterbox(file)) for file in expected["files"][:2])
        assert error < 0.6 and 0.7 * 0.6 < gain < 1.3 * 1.4
        gains.append(gain)
    assert np.ptp(gains) > 0.1


def test_a_shuffled_pipeline_has_a_length_and_equal_shards(page, dataset, episodes):
    options = page["openpi"](dataset, encode, augment=False)
    options["batching"] = sf.Batching()
    count = len(list(openpi_reference(episodes)))
    shards = [NUMPY.load(**options, batch_size=1, shuffle=True, shard=(n, 2)) for n in range(2)]
    assert sorted(map(len, shards)) == [count // 2, count - count // 2]
