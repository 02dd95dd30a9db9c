"""What `sf.show` draws over a photo: points, polygons, boxes by their centre, and class names."""

import numpy as np
import PIL.ImageDraw
import pytest
import tensorflow_datasets as tfds

import tfds_seqfeat as sf

# It is shown at twice its size.
GREY = np.full((180, 180, 3), 100, np.uint8)
FIRST_OF_A_PAIR, SECOND_OF_A_PAIR = (0, 255, 0), (255, 0, 0)


def numbers(*shape, role):
    return sf.Tensor(shape=shape, dtype=np.float32, role=role)


def large_photo(source, **arguments):
    picture = np.asarray(sf.show(source, **arguments))
    is_grey = (picture == 100).all(-1)
    top, left = (np.argmax(is_grey.sum(axis) > 200) for axis in (1, 0))
    return picture[top : top + 360, left : left + 360]


def bounds(flags):
    """Gives the left, top, right and bottom of what is flagged, in the photo's own pixels."""
    places = np.argwhere(flags)[:, ::-1]
    return np.concatenate([places.min(0), places.max(0)]) / 2


@pytest.fixture
def texts(monkeypatch):
    """Collects all that is written on pictures."""
    found, write = [], PIL.ImageDraw.ImageDraw.text

    def noted(self, at, text, *arguments):
        found.append(text)
        write(self, at, text, *arguments)

    monkeypatch.setattr(PIL.ImageDraw.ImageDraw, "text", noted)
    return found


def test_points_are_drawn_if_they_are_visible(build):
    features = {"photo": sf.Image(), "face": numbers(4, 3, role=sf.Points(mirror=[(0, 1)]))}
    face = [[30, 40, 2], [70, 60, 1], [150, 150, 0], [np.nan, np.nan, 1]]
    builder = build(features, [{"photo": GREY, "face": face}])
    for steps, first, second in [
        ([], (30, 40), (70, 60)),
        ([sf.RandomFlip(p=1)], (110, 60), (150, 40)),
    ]:
        photo = large_photo(builder, transform=steps)
        for colour, point in [(FIRST_OF_A_PAIR, first), (SECOND_OF_A_PAIR, second)]:
            np.testing.assert_allclose(bounds((photo == colour).all(-1)), point * 2, atol=1.5)
        assert (photo[140:] == 100).all()


TRIANGLE = [[20, 30], [120, 30], [20, 90]]


@pytest.mark.parametrize(
    ("feature", "value", "is_outline"),
    [
        (sf.Sequence(numbers(None, 2, role=sf.Points())), [TRIANGLE], True),
        (sf.Sequence(sf.Sequence(numbers(2, role=sf.Points()))), [TRIANGLE, []], True),
        (sf.Sequence(numbers(2, role=sf.Points())), TRIANGLE, False),
        (sf.Sequence(numbers(3, 2, role=sf.Points())), [TRIANGLE], False),
        (numbers(4, role="CXCYWH"), [70, 60, 100, 60], True),
        (numbers(None, 4, role="REL_CXCYWH"), np.float32([[70, 60, 100, 60]]) / 180, True),
    ],
)
def test_outlines_and_single_points(build, feature, value, is_outline):
    builder = build({"photo": sf.Image(), "x": feature}, [{"photo": GREY, "x": value}])
    is_marked = (large_photo(builder) != 100).any(-1)
    np.testing.assert_allclose(bounds(is_marked), [20, 30, 120, 90], atol=2)
    assert is_marked[58:63, 140].any() == is_outline
    assert not is_marked[90, 80]


def test_class_names(build, texts):
    objects = {
        "box": numbers(4, role="XYXY"),
        "facing": tfds.features.ClassLabel(names=["left", "right"]),
        "label": tfds.features.ClassLabel(names=["cat", "dog", "hen"]),
    }
    place = tfds.features.ClassLabel(names=["yard", "barn"])
    features = {"photo": sf.Image(), "place": place, "objects": sf.Sequence(objects)}
    boxes = [[20, 40, 60, 80], [90, 90, 150, 170], [5, 5, 5, 5]]
    found = {"box": boxes, "facing": [0, 0, 0], "label": [2, 0, 1]}
    builder = build(features, [{"photo": GREY, "place": 1, "objects": found}])
    # The first name lies above its box. The last box has no size, and so no name.
    assert bounds((large_photo(builder) != 100).any(-1))[:2].tolist() == [20, 33]
    assert texts[:2] == ["hen", "cat"] and "dog" not in texts
    assert "example 0:  place = barn" in texts
    texts.clear()
    sf.show(builder, transform=lambda example: {**example, "place": 1 - example["place"]})
    assert texts[:2] == ["2", "0"] and "example 0:  place = 0" in texts


def test_each_photo_gets_only_what_lies_on_it(build, texts):
    box = sf.Sequence(numbers(4, role="XYXY"))
    camera = {"photo": GREY, "boxes": [[1, 1, 9, 9]]}
    features = {side: {"photo": sf.Image(), "boxes": box} for side in ("left", "right")}
    sf.show(build(features, [{"left": camera, "right": camera}]))
    features = {
        "video": sf.Sequence(sf.Image()),
        "frames": sf.Sequence(box),
        "tracks": sf.Sequence(box),
    }
    each = [[1, 1, 9, 9]]
    sf.show(build(features, [{"video": [GREY] * 2, "frames": [each] * 2, "tracks": [each * 2]}]))
    assert [text for text in texts if " with " in text] == [
        "left/photo with left/boxes",
        "right/photo with right/boxes",
        "video with frames",
    ]


@pytest.mark.parametrize(
    ("name", "count", "is_depth"), [("depth", 9, True), ("d", 900, True), ("parts", 9, False)]
)
def test_integer_depths_are_grey_and_leave_the_photo_alone(build, texts, name, count, is_depth):
    values = np.uint16(1000 + np.arange(180 * 180).reshape(180, 180, 1) % count)
    features = {"photo": sf.Image(), name: sf.Mask(dtype=np.uint16)}
    sf.show(build(features, [{"photo": GREY, name: values}]))
    assert (f"photo with {name}" not in texts) == is_depth
    assert any(text.startswith(f"{name} (black is") for text in texts) == is_depth
