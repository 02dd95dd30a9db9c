"""Writes augmentation.png: generated scenes, as they are stored and after RT-DETR's steps."""

import pathlib
import tempfile

import numpy as np
import PIL.Image
import PIL.ImageDraw
import tensorflow_datasets as tfds

import tfds_seqfeat as sf

PICTURE = pathlib.Path(__file__).with_name("augmentation.png")
HEIGHT, WIDTH = 150, 200
# Each thing's colour, its corners, and the method of `ImageDraw` that draws it.
THINGS = {
    "sun": ("gold", (140, 14, 180, 54), "ellipse"),
    "house": ("firebrick", (24, 56, 90, 116), "rectangle"),
    "pond": ("royalblue", (104, 112, 176, 138), "ellipse"),
}
STEPS = [
    sf.RandomPhotometricDistort(),
    sf.RandomZoomOut(),
    sf.RandomApply([sf.RandomIoUCrop()], p=0.8),
    sf.RandomFlip(),
    sf.Resize((HEIGHT, HEIGHT)),
    sf.SanitizeBoxes(),
]
SEEDS = range(1, 4)


class Scene(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        box = sf.Tensor(shape=(4,), dtype=np.float32, role="XYXY")
        objects = sf.Sequence({"box": box, "label": tfds.features.ClassLabel(names=list(THINGS))})
        features = tfds.features.FeaturesDict({"photo": sf.Image(), "objects": objects})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        photo = PIL.Image.new("RGB", (WIDTH, HEIGHT), "skyblue")
        pen = PIL.ImageDraw.Draw(photo)
        pen.rectangle((0, 96, WIDTH, HEIGHT), "yellowgreen")
        for colour, (left, top, right, bottom), shape in THINGS.values():
            getattr(pen, shape)((left, top, right - 1, bottom - 1), colour)
        objects = [{"box": box, "label": name} for name, (_, box, _) in THINGS.items()]
        yield 0, {"photo": np.asarray(photo), "objects": objects}


def main():
    with tempfile.TemporaryDirectory() as data_dir:
        scene = Scene(data_dir=data_dir)
        scene.download_and_prepare()
        panels = [sf.show(scene, batch_size=1)]
        panels += [sf.show(scene, batch_size=1, transform=STEPS, seed=seed) for seed in SEEDS]
    lefts = np.cumsum([0, *(panel.width for panel in panels)]).tolist()
    row = PIL.Image.new("RGB", (lefts[-1], max(panel.height for panel in panels)), "white")
    for left, panel in zip(lefts, panels, strict=False):
        row.paste(panel, (left, 0))
    row.quantize(128, dither=PIL.Image.Dither.NONE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
