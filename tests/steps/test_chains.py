"""After any drawn chain of steps, each annotation still lies on its pixels."""

import dataclasses
import functools
import pickle

import atlas
import numpy as np
import pytest
from atlas import SCENES, matrix_of, moved, sources
from helpers import Reader, assert_same, ids, interrupted, sweep, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
# A centre that lies this close to an edge may count for either side.
EDGE = 0.01


@dataclasses.dataclass(frozen=True)
class Slant(sf.GeometricStep):
    """A user's own step, which sometimes also mirrors."""

    fill: float = -9
    mask_fill: int = 9

    draw_count = 2

    def matrix(self, xp, height, width, draws):
        side = xp.where(draws[:, 1] < 0.5, xp.float64(-1), xp.float64(1))
        return [[side, draws[:, 0] - 0.5, width * (1 - side) / 2], [0, 1, 0.25]]

    def new_size(self, xp, height, width, draws):
        return height, width + 3


def drawn_step(rng, number):
    """No fill is a value of any pixel, and each step has its own."""
    size = tuple(rng.integers(20, 90, 2).tolist())
    fills = {"fill": (-1 - number, -20 - number), "mask_fill": 0 if number % 2 else 200 + number}
    kernel = {"interpolation": str(rng.choice(["bilinear", "bilinear", "bicubic", "linear"]))}
    steps = [
        sf.RandomAffine(180, (0.2, 0.1), (0.6, 1.5), (-15, 15, -10, 10), **fills, **kernel),
        sf.RandomAffine(0, (0.3, 0.3), (0.4, 2), size=size, **fills),
        sf.RandomRotation(40, **fills),
        sf.RandomRotation((90, 90), **fills),
        sf.RandomVerticalFlip(),
        sf.RandomFlip(),
        sf.Pad(size, at="random", **fills),
        sf.Pad((100, 90), at=(0.5, 1), **fills),
        sf.RandomZoomOut(side_range=(1, 2), p=0.8, **fills),
        sf.RandomIoUCrop(),
        sf.RandomSizeCrop(15, 70),
        sf.FixedCrop(size, at=(0.25, 1)),
        sf.RandomCrop(size),
        sf.RandomResizedCrop(size, (0.3, 1), (0.3, 3), **kernel),
        sf.Resize(size, **kernel),
        sf.ScaleJitter(size, (0.5, 1.5)),
        Slant(),
    ]
    return steps[rng.integers(len(steps))]


def drawn_chain(seed):
    rng = np.random.default_rng(seed)
    return [drawn_step(rng, number) for number in range(rng.integers(1, 5))]


@pytest.fixture(scope="module")
def scenes(build):
    return build(atlas.FEATURES, SCENES, shards=2)


def run(builder, steps, reader=NUMPY, **arguments):
    arguments = {"batch_size": 4, "seed": 5, **arguments}
    return sorted(unbatched(reader(builder, transform=steps, **arguments)), key=lambda x: x["id"])


@dataclasses.dataclass
class History:
    """One scene before and after each step. A draw depends on no later step."""

    steps: list
    states: list

    @functools.cached_property
    def matrices(self):
        return [matrix_of(state) for state in self.states]

    @functools.cached_property
    def sizes(self):
        """The width and height in each state."""
        return [np.array(state["labels"].shape[1::-1]) for state in self.states]

    def depth_inside(self, number, points):
        """How far stored points lie inside the image of one state, in its pixels."""
        places = moved(self.matrices[number], points)
        return np.minimum(places, self.sizes[number] - places).min(-1)


def check_pixels(history):
    found, written = history.states[-1], SCENES[history.states[-1]["id"]]
    places = sources(history.matrices[-1], found["labels"].shape[:2])
    shown, is_clear = np.ones(places.shape[:2], bool), np.ones(places.shape[:2], bool)
    fills, mask_fills = np.zeros(places.shape), np.zeros(shown.shape)
    for number, step in enumerate(history.steps):
        depth = history.depth_inside(number, places)
        outside, is_clear = depth < 0, is_clear & (np.abs(depth) > EDGE)
        if hasattr(step, "fill"):
            fills[outside], mask_fills[outside] = step.fill, step.mask_fill
        shown &= ~outside
    filled = ~shown & is_clear
    np.testing.assert_array_equal(found["photo"][filled], fills[filled])
    np.testing.assert_array_equal(found["labels"][filled, 0], mask_fills[filled])
    assert not found["flow"][filled].any()

    shown &= is_clear
    rows, columns = np.divmod(found["labels"][shown, 0] - 1, atlas.ROW)
    assert (np.abs(np.stack([columns, rows], 1) + 0.5 - places[shown]) <= 0.5 + EDGE).all()
    for mask, old in zip(found["objects"]["mask"], written["objects"], strict=True):
        np.testing.assert_array_equal(mask[shown], old["mask"][rows, columns])
    vector = history.matrices[-1][:2, :2] @ atlas.FLOW
    np.testing.assert_allclose(found["flow"][shown] - vector, 0, atol=1e-3)

    # A filter is lopsided near the edge of what it may read, so only there may a pixel be off.
    reach = max(np.abs(np.linalg.inv(history.matrices[-1])[:2, :2]).sum(1).max(), 1)
    errors = np.abs(found["photo"][..., ::-1] - places).max(-1) / reach
    deep = shown.copy()
    for number, matrix in enumerate(history.matrices):
        deep &= (
            history.depth_inside(number, places) > 2.5 * reach * np.abs(matrix[:2, :2]).sum(1).max()
        )
    assert (errors[shown] < 0.75).all() and (errors[deep] < 0.1).all()


def check_points(history):
    found, matrix = history.states[-1], history.matrices[-1]
    written = SCENES[found["id"]]["objects"]
    np.testing.assert_allclose(found["camera"], matrix @ atlas.CAMERA, atol=2e-3)
    for outline, old in zip(found["objects"]["outline"], written, strict=True):
        np.testing.assert_allclose(
            outline[:, ::-1], moved(matrix, old["outline"][:, ::-1]), atol=1e-3
        )
    for joints, old in zip(found["objects"]["joints"], written, strict=True):
        old = old["joints"][[0, 2, 1, 4, 3, 6, 5] if np.linalg.det(matrix) < 0 else slice(None)]
        labelled = old[:, 2] > 0
        assert not joints[~labelled].any()
        np.testing.assert_allclose(
            joints[labelled, :2], moved(matrix, old[labelled, :2]), atol=1e-3
        )
        depths = [history.depth_inside(n, old[:, :2]) for n in range(len(history.states))]
        np.testing.assert_array_equal(joints[:, 2], old[:, 2] * (np.min(depths, 0) >= -1e-3))


def check_boxes(history):
    """Each box is the one around its former corners, and is clipped only by a step that cuts."""
    for number, step in enumerate(history.steps):
        old, new = (history.states[n]["objects"] for n in (number, number + 1))
        matrix = history.matrices[number + 1] @ np.linalg.inv(history.matrices[number])
        size, (width, height) = history.sizes[number + 1], history.sizes[number]
        frame = moved(matrix, [[0, 0], [width, 0], [0, height], [width, height]])
        cuts = (frame < -1e-6).any() or (frame > size + 1e-6).any()
        for n, box in enumerate(old["box"]):
            corners = moved(matrix, box[[[0, 1], [2, 1], [0, 3], [2, 3]],])
            whole = np.stack([corners.min(0), corners.max(0)])
            left = whole.clip(0, size) if cuts else whole
            is_centred = ((whole.mean(0) > 0) & (whole.mean(0) < size)).all()
            if isinstance(step, sf.RandomIoUCrop) and cuts and not is_centred:
                left = left * 0
            np.testing.assert_allclose(new["box"][n], left.ravel(), atol=2e-3)
            centred = np.concatenate([left.mean(0), left[1] - left[0]]) / np.tile(size, 2)
            np.testing.assert_allclose(new["centred"][n], centred, atol=1e-4)
            if np.prod(whole[1] - whole[0]) > 1e-3:
                share = np.prod(left[1] - left[0]) / np.prod(whole[1] - whole[0])
                area = old["area"][n] * abs(np.linalg.det(matrix)) * share
                np.testing.assert_allclose(new["area"][n], area, rtol=1e-3, atol=0.05)


def check_chain(builder, steps, last=None):
    states = [run(builder, steps[:count]) for count in range(len(steps))]
    states.append(last or run(builder, steps))
    for each, size in zip(zip(*states, strict=True), atlas.SIZES, strict=True):
        if not all(size):
            assert each[-1]["photo"].shape == (0, 0, 2)
            assert_same(each[-1]["basis"], each[0]["basis"])
            continue
        history = History(steps, list(each))
        for check in (check_pixels, check_points, check_boxes):
            check(history)


@pytest.mark.parametrize("seed", sweep(range(400), quick=range(10), in_ci=60))
def test_a_drawn_chain(scenes, seed):
    check_chain(scenes, drawn_chain(seed))


FILLS = {"fill": -3, "mask_fill": 7}
LONG_CHAIN = [
    sf.RandomIoUCrop(),
    sf.RandomZoomOut(side_range=(1, 2), **FILLS),
    sf.RandomVerticalFlip(),
    sf.RandomAffine(30, (0.1, 0.1), (0.7, 1.3), 10, size=(48, 56), fill=-4),
    Slant(),
]


@pytest.mark.slow
def test_the_graph_hands_its_pixels_to_the_same_painter(scenes):
    found = run(scenes, LONG_CHAIN, Reader("tf"))
    check_chain(scenes, LONG_CHAIN, found)


@pytest.mark.parametrize("seed", sweep(range(12), quick=[], in_ci=1))
def test_drawn_chains_in_the_graph(scenes, seed):
    steps = drawn_chain(seed)
    check_chain(scenes, steps, run(scenes, steps, Reader("tf")))


@pytest.fixture(scope="module")
def maps(build):
    """A dataset that is quick to trace."""
    written = [{"id": scene["id"], "labels": scene["labels"]} for scene in SCENES]
    return build({"id": np.int64, "labels": atlas.FEATURES["labels"]}, written, shards=2)


# As in DETR, a crop's drawn shape decides how large the last resize makes it.
DRAWN_SIZES = [
    sf.RandomZoomOut(side_range=(1, 1.5), mask_fill=3),
    sf.RandomSizeCrop(10, 60),
    sf.RandomRotation(20),
    sf.Resize(min_side=[20, 30], max_side=70),
]
BATCHINGS = {
    "buckets": {"batch_size": 3, "batching": sf.Batching(buckets=3)},
    "budget": {"batch_size": None, "batching": sf.Batching(max_pixels=6000)},
    "static": {"batch_size": 3, "batching": sf.Batching(buckets=2, static_shapes=True)},
}


@pytest.mark.parametrize(("name", "kind"), [("tf", "static"), *(("numpy", x) for x in BATCHINGS)])
def test_batching_goes_by_the_sizes_after_the_steps(maps, name, kind):
    arguments = {"transform": DRAWN_SIZES, "seed": 5, **BATCHINGS[kind]}
    assert_same(run(maps, DRAWN_SIZES, Reader(name), **BATCHINGS[kind]), run(maps, DRAWN_SIZES))
    shapes = {batch["labels"].values.shape for batch in NUMPY(maps, epochs=20, **arguments)}
    largest = sf.largest_batch(maps, split="train", numpy=True, **arguments)["labels"].values
    assert max(map(np.prod, shapes)) <= largest.size
    assert len(shapes) <= 2 if kind == "static" else len(shapes) > 2
    assert kind != "budget" or max(map(np.prod, shapes)) <= 6000


def test_resuming_keeps_the_draws(maps, reader, tmp_path):
    arguments = {"transform": DRAWN_SIZES, "shuffle": True, "seed": 5, "epochs": 2}
    arguments |= BATCHINGS["buckets"]
    resumed = interrupted(reader.load(maps, **arguments), 2, tmp_path / "state")
    assert_same(resumed, reader(maps, **arguments))
    assert sorted(ids(resumed)) == sorted(list(range(len(SCENES))) * 2)


def test_steps_start_anew_after_a_decoding_map(maps, reader):
    first, second = sf.Pad((70, 90), mask_fill=3), sf.RandomRotation((180, 180))
    found = run(maps, [first, lambda example: example, second], reader)
    for example, padded in zip(found, run(maps, [first]), strict=True):
        assert_same(example["labels"], padded["labels"][::-1, ::-1])


def test_sources_with_other_windows_and_fills_mix(maps, scenes, reader):
    def only_labels(example):
        return {"id": example["id"] + 100, "labels": example["labels"], "basis": example["basis"]}

    own = {
        maps: [sf.Pad((70, 90), mask_fill=3), sf.RandomRotation((20, 20), mask_fill=4)],
        scenes: [sf.Map(only_labels, decode=False), sf.CenterCrop(30)],
    }
    shared = [sf.Pad((75, 75), mask_fill=5)]
    mixture = {sf.Source(builder, transform=steps): 1 for builder, steps in own.items()}
    found = run(mixture, shared, reader, missing="empty")
    alone = [x for builder, steps in own.items() for x in run(builder, [*steps, *shared])]
    assert_same([x["labels"] for x in found], [x["labels"] for x in alone])


@pytest.mark.parametrize(
    ("steps", "size"),
    [
        ([sf.Resize(max_side=32), sf.Pad(32), sf.RandomRotation(9)], [32, 32]),
        ([sf.RandomZoomOut(), sf.RandomAffine(5, size=(6, 9)), sf.RandomVerticalFlip()], [6, 9]),
        ([sf.RandomCrop((20, 30)), sf.Pad((20, 25))], [20, None]),
        ([sf.Pad(40), sf.FixedCrop(30, 0), sf.RandomSizeCrop(9, 9)], [9, 9]),
    ],
)
def test_shapes_are_static_where_the_size_is_certain(maps, steps, size):
    spec = sf.load(maps, split="train", batch_size=3, transform=steps).element_spec
    assert spec["labels"].values.shape.as_list() == [3, *size, 1]
    sizes = np.concatenate([x["labels"].sizes for x in NUMPY(maps, batch_size=3, transform=steps)])
    assert all(set(sizes[:, n]) == {0, side} for n, side in enumerate(size) if side)


def test_packing_and_a_padding_value_take_painted_images(maps, reader):
    steps = [sf.Pad(50, mask_fill=3), sf.RandomRotation(30)]
    expected = [example["labels"] for example in run(maps, steps)]
    packing = sf.Packing("labels", patch_size=8, tokens=400)
    (batch,) = reader(maps, batch_size=9, batching=packing, transform=steps, seed=5)
    rows = zip(batch["id"].unpad(), batch["labels"].unpack(), strict=True)
    packed = {number: mask for row in rows for number, mask in zip(*row, strict=True)}
    assert_same([packed[number] for number in sorted(packed)], expected)
    padding = sf.Batching(padding_values={"labels": -7})
    (batch,) = reader(maps, batch_size=9, batching=padding, transform=steps, seed=5)
    assert_same(batch["labels"].unpad(), expected)
    assert (batch["labels"].values[~batch["labels"].pixel_mask()] == -7).all()


def test_cameras_of_windows_turn_alike(build, reader):
    """Three fields of one kind share a function in the graph, and an episode may be empty."""
    cameras = ["front", "side", "wrist"]
    step = {name: sf.Mask(dtype=np.int32) for name in cameras}
    step["at"] = sf.Tensor(shape=(3,), dtype=np.float32, role=sf.Points())
    frame = {**dict.fromkeys(cameras, atlas.labels(12, 12)), "at": np.float32([7.5, 4.5, 1])}
    builder = build({"steps": sf.Sequence(step)}, [{"steps": [frame] * n} for n in (0, 2)])
    turn = sf.RandomRotation((90, 90))
    for steps in ([turn], [turn, sf.Windows("steps", [-1, 0])]):
        *_, last = batches = reader(builder, batch_size=1, transform=steps)
        found = unbatched([last])[0]["steps"]
        assert len(batches) == 2
        assert_same([list(found[name]) for name in cameras], [[np.rot90(frame["side"])] * 2] * 3)
        np.testing.assert_allclose(found["at"], [[4.5, 4.5, 1]] * 2)


def test_a_step_that_turns_out_to_flip_needs_the_mirror(scenes):
    with pytest.raises(ValueError, match=r"which points of basis swap.*mirror="):
        run(scenes, [Slant()], roles={"basis": sf.Points()})


def test_a_dataset_with_every_role_can_be_pickled(scenes):
    dataset = NUMPY.load(scenes, batch_size=4, transform=LONG_CHAIN[:-1], seed=5)
    assert_same(next(iter(pickle.loads(pickle.dumps(dataset)))), next(iter(dataset)))


@pytest.mark.parametrize("shift", [lambda: np.random.uniform(9), lambda: np.random.randint(2)])
def test_a_step_with_randomness_of_its_own_is_refused_at_the_call(scenes, reader, shift):
    class Shift(sf.GeometricStep):
        def matrix(self, xp, height, width, draws):
            return [[1, 0, shift()], [0, 1, 0]]

    with pytest.raises(ValueError, match=r"Shift gives different results.*draw_count"):
        reader.load(scenes, transform=[Shift()])
