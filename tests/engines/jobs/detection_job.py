"""Runs a detection example as it is, and notes the photos that reach its loss."""

import importlib
import pathlib
import sys

import steps_log
import torch

sys.path.insert(0, str(pathlib.Path(__file__).parents[3] / "examples"))

import detection_torch


def noted_loss(model, batch, device, loss=detection_torch.detection_loss):
    # COCO names each photo by its id.
    ids = torch.tensor([int(name or 0) for name in batch["name"]])
    steps_log.note(torch.distributed.get_rank(), ids[batch["example_mask"]])
    return loss(model, batch, device)


if __name__ == "__main__":
    example, dataset = sys.argv[1:]
    detection_torch.detection_loss = noted_loss
    importlib.import_module(example).main(pathlib.Path(dataset), pathlib.Path.cwd())
