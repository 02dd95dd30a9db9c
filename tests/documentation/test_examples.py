"""Runs examples/, the docs' code blocks and the public names' docstrings."""

import doctest
import json
import pathlib
import re
import runpy
import shlex
import shutil
import sys
import unittest

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import file_bytes, grey_frames, image, run_python, sweep, video_bytes, write_tree

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.syspath_prepend(ROOT / "examples")
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def losses(output):
    return tuple(map(float, re.search(r"loss: (\S+) -> (\S+)", output).groups()))


@pytest.mark.slow
def test_video_keras(run):
    output = run("video_keras.py")
    first, last = losses(output)
    tight, loose = map(float, re.findall(r"multiple of \d+: (\S+)", output))
    assert last < first / 2
    assert tight == pytest.approx(loose, abs=1e-5)


def test_episodes_jax(run):
    pytest.importorskip("jax")
    first, last = losses(run("episodes_jax.py"))
    assert last < first / 5


@pytest.mark.slow
def test_detection_torch(run, real_data, tmp_path):
    pytest.importorskip("torchvision")
    if not (real_data / "coco").is_dir():
        pytest.skip("the real data has no coco folder")
    main(["build", str(real_data / "coco"), "--data-dir", str(tmp_path)])
    first, last = losses(run("detection_torch.py", tmp_path / "coco/1.0.0"))
    assert last < first * 0.6


@pytest.mark.slow
def test_feature_test():
    case = runpy.run_path(str(ROOT / "examples/feature_test.py"))["ObjectsTest"]
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(case))
    assert result.wasSuccessful() and result.testsRun


@pytest.fixture(scope="module")
def docstring_data(build):
    frames = [[image(6 + n % 3, 8, seed=i) for i in range(n and 2 + n % 4)] for n in range(12)]
    features = {"frames": sf.Sequence(sf.Image()), "label": np.int32}
    names = {"clips": build(features, [{"frames": clip, "label": 0} for clip in frames])}
    objects = {"box": np.float32([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6]])}
    objects["name"] = ["in a corner", "in the middle"]
    element = {"box": tfds.features.BBoxFeature(), "name": np.str_}
    scene = {"photo": sf.Image(), "objects": sf.Sequence(element)}
    names["scenes"] = build(scene, [{"photo": image(10, 10), "objects": objects}])
    return names


@pytest.mark.parametrize("name", sf.__all__)
def test_docstring(docstring_data, tmp_path, name):
    write_tree(tmp_path / "in", {"a/1.png": image(2, 2)})
    names = {"sf": sf, "np": np, "tf": tf, "folder": tmp_path / "in", "data_dir": tmp_path / "out"}
    names.update(docstring_data)
    test = doctest.DocTestParser().get_doctest(getattr(sf, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def blocks(page):
    return re.findall(r"```(python|console)\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def recipe_data(build, tmp_path_factory):
    """A data_dir with the datasets that the manual's recipes name."""
    data_dir = tmp_path_factory.mktemp("recipes")
    one = {"mask": np.ones((48, 64), bool), "box": np.float32([0, 0, 1, 1]), "label": 1}
    element = {"mask": sf.Mask(), "box": tfds.features.BBoxFeature(), "label": np.int32}
    photos = [{"image": image(48, 64), "objects": [one] * (n % 3)} for n in range(8)]
    clips = [{"frames": [image(18, 32)] * (5 + n)} for n in range(4)]
    points = sf.Points("XY", mirror=[(n, n + 1) for n in range(1, 17, 2)])
    person = {
        "box": element["box"],
        "keypoints": sf.Tensor(shape=(17, 3), dtype=np.float32, role=points),
    }
    someone = {"box": one["box"], "keypoints": np.full((17, 3), 2, np.float32)}
    people = [{"image": image(48, 40 + 8 * n), "objects": [someone]} for n in range(4)]
    street = {"image": image(48, 64), "classes": one["mask"]}
    builders = {
        "poses": build({"image": sf.Image(), "objects": sf.Sequence(person)}, people),
        "streets": build({"image": sf.Image(), "classes": sf.Mask()}, [street] * 4),
        "coco": build({"image": sf.Image(), "objects": sf.Sequence(element)}, photos),
        "clips": build({"frames": sf.Sequence(sf.Image())}, clips),
    }
    for name, cameras in {
        "arm": ["image_0", "image_1", "image_2"],
        "kitchen": ["rgb", "hand"],
    }.items():
        camera = tfds.features.Image(shape=(16, 16, 3), encoding_format="png")
        action = tfds.features.Tensor(shape=(7,), dtype=np.float32)
        seen = {**dict.fromkeys(cameras, camera), "state": action}
        steps = tfds.features.Dataset(
            {"observation": seen, "action": action, "language_instruction": np.str_}
        )
        frames = dict.fromkeys(cameras, file_bytes(image(16, 16), "PNG"))
        episode = [
            {"observation": {**frames, "state": x}, "action": x, "language_instruction": "wipe"}
            for x in np.tile(np.arange(9, dtype=np.float32)[:, None], 7)
        ]
        builders[name] = build({"steps": steps}, [{"steps": episode}] * 3)
    for name, builder in builders.items():
        shutil.copytree(builder.data_dir, data_dir / name / "1.0.0")
    sf.convert(builders["arm"], data_dir=data_dir, name="bridge_dataset")
    return data_dir


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    """A folder of COCO's layout, whose photo n has n boxes."""
    root = tmp_path_factory.mktemp("annotated")
    photos = [{"id": n, "file_name": f"{n}.jpg", "height": 48, "width": 64} for n in range(4)]
    boxes = [{"image_id": n, "bbox": [8, 4, 30 + i, 30]} for n in range(4) for i in range(n)]
    objects = [{"id": n, "category_id": 1, **box} for n, box in enumerate(boxes)]
    coco = {"images": photos, "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}
    write_tree(root, {f"train2017/{photo['file_name']}": image(48, 64) for photo in photos})
    write_tree(root, {"annotations/instances_train2017.json": json.dumps(coco).encode()})
    return root


@pytest.mark.parametrize(
    "page",
    sweep(list(filter(blocks, PAGES)), quick=[ROOT / "README.md"]),
    ids=lambda page: page.name,
)
def test_code_blocks(page, recipe_data, annotated, tmp_path, monkeypatch):
    """A page's blocks run in order, after the one that writes `pages`, beside a few folders."""
    optional = (
        r"^(?:import|from) "
        r"(torchdata|torch|jax|apache_beam|accelerate|lightning|transformers|albumentations)"
    )
    for package in re.findall(optional, page.read_text(), re.MULTILINE):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(recipe_data, tmp_path / "data")
    grey, video = image(8, 9)[..., 0], video_bytes(grey_frames(3))
    frames = (
        "videos/{}/{}.png",
        "davis/JPEGImages/480p/{}/{}.jpg",
        "davis/Annotations/480p/{}/{}.png",
    )
    singles = ("people/Photos/a.png", "people/Masks/a_mask.png")
    write_tree(tmp_path, {path.format(n, i): grey for path in frames for n in "ab" for i in (1, 2)})
    write_tree(tmp_path, dict.fromkeys(singles, grey))
    write_tree(tmp_path, dict.fromkeys(["actions/run/a.mp4", "actions/walk/b.mp4"], video))
    shutil.copytree(annotated, tmp_path / "datasets" / "coco")
    if "build datasets/coco" in page.read_text():
        shutil.rmtree(tmp_path / "data" / "coco")
    monkeypatch.setattr("tensorflow_datasets.core.registered._DATASET_REGISTRY", {})
    names = {"__name__": __name__}
    pages = next(block for block in blocks(ROOT / "docs/building.md") if block[0] == "python")
    for kind, code in [pages, *(block for block in blocks(page) if block != pages)]:
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^\$ tfds-seqfeat (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0


@pytest.mark.slow
def test_the_robot_recipes_never_import_tensorflow(recipe_data, tmp_path):
    pytest.importorskip("torch")
    shutil.copytree(recipe_data, tmp_path / "data")
    without = [code for _, code in blocks(ROOT / "docs/robots.md") if "tf." not in code]
    code = "\n".join(without)
    report = """
import sys
has_wrist, wrist = batch["field_mask"]["images/wrist"], batch["images"]["wrist"].values
print("tensorflow" in sys.modules, int(has_wrist.sum()) in (10, 11))
print(bool(wrist[has_wrist].all()), bool(wrist[~has_wrist].any()), float(batch["action"].max()))
"""
    *flags, largest = run_python(code + report, cwd=tmp_path).split()
    assert flags == ["False", "True", "True", "False"]
    assert float(largest) == pytest.approx(4 / np.arange(9).std(), rel=1e-4)


def test_the_reference_is_current_and_whole():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert sorted(" ".join(script["GROUPS"].values()).split()) == sorted(sf.__all__)
    assert script["PAGE"].read_text() == script["page"](), "run python docs/make_api.py"


def anchors(page):
    """Gives the anchors that GitHub makes of a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    def is_sound(page, file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = [
        (page, file, anchor)
        for page in ALL_PAGES
        for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text())
    ]
    assert any(anchor for _, _, anchor in links)
    assert [link for link in links if not is_sound(*link)] == []
