"""One rank of the manual's `Trainer`. The first run also tries the loaders that must be refused."""

import os
import pathlib
import re
import sys

import accelerate
import pytest
import steps_log
import torch
import transformers

import tfds_seqfeat as sf

MANUAL = pathlib.Path(__file__).parents[3] / "docs/pytorch.md"


class Model(torch.nn.Linear):
    def forward(self, ids, real):
        steps_log.note(torch.distributed.get_rank(), ids[real])
        return {"loss": (super().forward(ids[:, None] / 100)[:, 0] ** 2 * real).mean()}


def load(**arguments):
    batching = sf.Batching(max_pixels=1500, batch_count_multiple=1)
    usual = {"batching": batching, "transform": sf.ScaleJitter(8), "shuffle": True}
    dataset = sf.load_numpy(sys.argv[1], split="train", **usual, **arguments)
    return dataset.map(lambda batch: {"ids": batch["id"], "real": batch["example_mask"]})


def check_refusals(arguments):
    own = (torch.distributed.get_rank(), 2)
    with pytest.raises(ValueError, match="to_torch"):
        transformers.Trainer(Model(1, 1), arguments, train_dataset=load(shard=own)).train()
    for dispatches, shard, workers in [(None, own, 0), (False, own, 1), (False, (0, 1), 0)]:
        config = accelerate.DataLoaderConfiguration(dispatch_batches=dispatches)
        size = None if dispatches is None else 1
        loader = torch.utils.data.DataLoader(load(shard=shard), size, num_workers=workers)
        with pytest.raises(ValueError, match="to_torch"):
            list(accelerate.Accelerator(cpu=True, dataloader_config=config).prepare(loader))


def check_ranks_agree_on_a_seed():
    loaders, seeds = [load(shard="auto").to_torch() for _ in range(2)], [None, None]
    torch.distributed.all_gather_object(seeds, [x.state_dict()["seeds"] for x in loaders])
    assert seeds[0] == seeds[1] and seeds[0][0] != seeds[0][1]


def main():
    is_first = os.environ["RUN"] == "first"
    arguments = transformers.TrainingArguments(
        "checkpoints",
        num_train_epochs=3,
        save_steps=5,
        dataloader_num_workers=2 if is_first else 1,
        use_cpu=True,
        report_to=[],
    )
    if is_first:
        check_refusals(arguments)
        check_ranks_agree_on_a_seed()
    names = {}
    exec(
        re.search(r"```python\n(import transformers.*?)```", MANUAL.read_text(), re.DOTALL)[1],
        names,
    )
    trainer = names["LoaderTrainer"](
        Model(1, 1), arguments, train_dataset=load(shard="auto", seed=0)
    )
    trainer.train(resume_from_checkpoint=not is_first)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
