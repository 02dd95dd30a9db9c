"""detection_torch.py on two ranks under Lightning. Run it again, and it resumes.

python detection_lightning.py data/coco/1.0.0 WORK_FOLDER
"""

import pathlib
import sys

import detection_torch as detection
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

SAVE_EVERY = 5


class Detector(lightning.LightningModule):
    def __init__(self, dataset):
        super().__init__()
        self.model = detection.small_detector(dataset)

    def training_step(self, batch):
        return detection.detection_loss(self.model, batch, self.device)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


def main(dataset, work):
    # Lightning starts the other rank in `fit`, and only then does the loader learn its shard.
    loader = detection.training_loader(dataset, num_workers=1)
    torch.manual_seed(0)
    trainer = lightning.Trainer(
        devices=2,
        strategy="ddp",
        max_epochs=detection.EPOCHS,
        logger=False,
        callbacks=[ModelCheckpoint(work, every_n_train_steps=SAVE_EVERY, save_last=True)],
    )
    last = work / "last.ckpt"
    trainer.fit(Detector(dataset), loader, ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    main(*map(pathlib.Path, sys.argv[1:]))
