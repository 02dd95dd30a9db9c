"""detection_torch.py on any ranks under Accelerate. Run it again, and it resumes.

torchrun --nproc-per-node 2 detection_accelerate.py data/coco/1.0.0 WORK_FOLDER
"""

import pathlib
import sys

import accelerate
import detection_torch as detection
import torch

SAVE_EVERY = 5


def main(dataset, work):
    accelerator = accelerate.Accelerator(cpu=not torch.cuda.is_available())
    loader = detection.training_loader(dataset, num_workers=1)
    torch.manual_seed(0)
    model = detection.small_detector(dataset)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-3))
    accelerator.register_for_checkpointing(loader)
    if saved := sorted(work.glob("step_*")):
        accelerator.load_state(saved[-1])

    step = loader.epoch * len(loader) + loader.state_dict()["batches"]
    for epoch in range(loader.epoch, detection.EPOCHS):
        loader.set_epoch(epoch)
        for batch in loader:
            loss = detection.detection_loss(model, batch, accelerator.device)
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            step += 1
            if step % SAVE_EVERY == 0:
                save(accelerator, work, step)
        accelerator.print(f"epoch {epoch} has ended at step {step}")
    accelerator.end_training()


def save(accelerator, work, step):
    """A checkpoint gets its name only once every rank has written its part."""
    accelerator.save_state(work / "unfinished")
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        (work / "unfinished").rename(work / f"step_{step:06}")


if __name__ == "__main__":
    main(*map(pathlib.Path, sys.argv[1:]))
