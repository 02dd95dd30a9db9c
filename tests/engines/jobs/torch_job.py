"""One rank of a DistributedDataParallel job, which resumes in the middle of an epoch."""

import datetime

import pytest
import torch
from job import EPOCHS, RANKS, SAVED_AT, Job
from torchdata.stateful_dataloader import StatefulDataLoader

import tfds_seqfeat as sf


def main(job):
    torch.distributed.init_process_group(
        "gloo",
        init_method=(job.folder / f"{job.run}.rendezvous").as_uri(),
        rank=job.rank,
        world_size=RANKS,
        timeout=datetime.timedelta(seconds=60),
    )
    with pytest.raises(ValueError, match="shard="):
        sf.load_numpy(**job.reading())
    # It has no seed, so only the saved state can tell a resumed run what was read.
    dataset = sf.load_numpy(**job.reading(batch_count_multiple=1), shard=(job.rank, RANKS))
    loader = StatefulDataLoader(dataset, batch_size=None, num_workers=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    first_epoch, step = 0, 0
    if job.run == "resumed":
        saved = torch.load(job.checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
        first_epoch, step = saved["position"]

    for epoch in range(first_epoch, EPOCHS):
        for batch in loader:
            frames, real = batch["frames"]["image"].to("cpu", torch.float32), batch["example_mask"]
            colours = frames.values.sum((1, 2, 3)) / (255 * 64 * frames.lengths[0][:, None] + 1)
            errors = (model(colours)[:, 0] - 1) ** 2
            optimizer.zero_grad()
            (errors * real).mean().backward()
            optimizer.step()
            step += 1
            if (epoch, step) == (1, SAVED_AT):
                states = {"model": model.state_dict(), "loader": loader.state_dict()}
                torch.save({**states, "position": (epoch, step)}, job.checkpoint)
            job.log(epoch, step, batch["id"][real], frames.values, model.module.weight.detach())
        assert step == len(loader)
        step = 0
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Job())
