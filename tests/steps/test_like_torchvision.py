"""The steps that turn, zoom out or crop by boxes draw as torchvision's do."""

import numpy as np
import pytest
from helpers import Reader, photo, slow
from test_draws import DRAWS, FAR, assert_uniform, distance

import tfds_seqfeat as sf

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")

HEIGHT, WIDTH = 60, 90
BOXES = np.float32([[10, 5, 60, 45], [70, 40, 80, 55]])
# Three points near the centre, whose new places tell the whole map.
POINTS = np.float32([[45, 30], [55, 30], [45, 40]])


@pytest.fixture(scope="module")
def builder(build):
    features = {
        "image": sf.Mask(),
        "boxes": sf.Tensor(shape=(2, 4), dtype=np.float32, role="XYXY"),
        "points": sf.Tensor(shape=(3, 2), dtype=np.float32, role=sf.Points(mirror=())),
    }
    example = {"image": photo(HEIGHT, WIDTH)[..., :1], "boxes": BOXES, "points": POINTS}
    return build(features, [example] * (DRAWS // 10))


def ours(builder, step, epochs=10):
    """A row for each draw: the result's height and width, then its points, then its boxes."""
    batches = Reader("numpy")(builder, batch_size=100, transform=[step], seed=0, epochs=epochs)
    parts = [[x["image"].sizes, x["points"], x["boxes"]] for x in batches]
    return np.vstack([np.hstack([part.reshape(100, -1) for part in each]) for each in parts])


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, PyTorch's threads make its small ops ten times as slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def theirs(transform, count=DRAWS):
    size, rows = (HEIGHT, WIDTH), []
    inputs = (
        tv_tensors.Image(torch.zeros(1, *size, dtype=torch.uint8)),
        tv_tensors.KeyPoints(POINTS, canvas_size=size),
        tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=size),
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for _ in range(count):
            image, points, boxes = transform(*inputs)
            rows.append([*image.shape[1:], *points.numpy().flat, *boxes.numpy().flat])
    return np.array(rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomAffine", (40, (0.2, 0.1), (0.6, 1.3), (-20, 5, 0, 15))),
        ("RandomRotation", ((-10, 50),)),
        ("RandomZoomOut", (0, (1.2, 3), 0.7)),
        slow("RandomIoUCrop", ()),
    ],
)
def test_the_draws_have_one_distribution(builder, name, arguments):
    found = ours(builder, getattr(sf, name)(*arguments))
    expected = theirs(getattr(v2, name)(*arguments))
    assert len(np.unique(found, axis=0)) > DRAWS / 2
    for column in range(found.shape[1]):
        assert distance(found[:, column].round(2), expected[:, column].round(2).astype(float)) < FAR


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomAffine", ((25, 25), None, (0.8, 0.8), (10, 10, -5, -5))),
        ("RandomRotation", ((25, 25),)),
        ("RandomVerticalFlip", (1,)),
    ],
)
def test_a_fixed_draw_moves_boxes_alike(builder, name, arguments):
    found = ours(builder, getattr(sf, name)(*arguments), epochs=1)[0]
    expected = theirs(getattr(v2, name)(*arguments), count=1)[0]
    np.testing.assert_allclose(found[-8:], expected[-8:], atol=1e-3)


def test_a_size_crop_takes_any_size_and_a_pad_any_place(builder):
    sizes = ours(builder, sf.RandomSizeCrop(56, 62))[:, :2]
    assert_uniform(
        sizes[:, 0] * 100 + sizes[:, 1], [h * 100 + w for h in range(56, 61) for w in range(56, 63)]
    )
    x, y = (ours(builder, sf.Pad((63, 94), at="random"))[:, 2:4] - POINTS[0]).T
    assert_uniform(y * 5 + x, range(4 * 5))
