"""Says which examples make each batch, with the state that resumes after it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfds_seqfeat.columns import ops_np
from tfds_seqfeat.columns.sizing import round_up
from tfds_seqfeat.numpy_reader.batches import Batches, Mapper
from tfds_seqfeat.numpy_reader.order import Entry, Order
from tfds_seqfeat.plan.batch_plan import DROPPED

State = dict[str, Any]
# A bucket, and the rows of one of its batches.
Group = tuple[int, list[list[Entry]]]


def first_state(batches: Batches, seed: int, epoch: int = 0) -> State:
    """A state is the start of a block of examples, and how many of its batches have been taken.

    `waiting` holds the buckets' rows, `held` the batches that may yet be dropped, and `made` how
    many batches the pass has given. All of it is plain JSON.
    """
    cursors = [0] * len(batches.request.sources)
    return {
        "seed": seed,
        "epoch": epoch,
        "cursors": cursors,
        "waiting": [],
        "held": [],
        "made": 0,
        "taken": 0,
    }


def schedule(batches: Batches, state: State, mapper: Mapper = map) -> Iterator[tuple[Group, State]]:
    request = batches.request
    order = Order(request, state["seed"])
    while request.epochs is None or state["epoch"] < request.epochs:
        made = yield from _one_pass(batches, order, state, mapper)
        if not made:
            return  # No later pass has a batch either.
        state = first_state(batches, state["seed"], state["epoch"] + 1)


def _one_pass(batches: Batches, order: Order, state: State, mapper: Mapper) -> Any:
    plan, length = batches.plan, batches.length
    drops = bool(plan and plan.drops)
    cursors, made, skip = list(state["cursors"]), state["made"], state["taken"]
    waiting, held = dict(_restored(state["waiting"])), _restored(state["held"])
    while True:
        state = {
            **state,
            "cursors": list(cursors),
            "waiting": _saved(waiting.items()),
            "held": _saved(held),
            "made": made,
        }
        entries = order.take(state["epoch"], cursors, batches.block)
        for bucket, row in batches.rows(entries, mapper) if entries else ():
            if bucket != DROPPED:
                waiting.setdefault(bucket, []).append(row)
                if len(waiting[bucket]) == (
                    plan.window(ops_np, bucket) if plan else batches.request.batch_size or 1
                ):
                    held.append((bucket, waiting.pop(bucket)))
        if not entries and not drops:
            held += sorted(waiting.items())
            total = length.batches or round_up(made + len(held), length.multiple or 1)
            held += [(0, [])] * (total - made - len(held))
        count = len(held)
        if drops and length.multiple:
            count = count // length.multiple * length.multiple
            count = count if length.batches is None else min(count, length.batches - made)
        ready, held = held[:count], held[count:]
        for taken, group in enumerate(ready[skip:], skip + 1):
            yield group, {**state, "taken": taken}
        made, skip = made + count, 0
        if not entries:
            return made


def _saved(groups: Any) -> list[Any]:
    return [[bucket, [[entry.saved() for entry in row] for row in rows]] for bucket, rows in groups]


def _restored(groups: list[Any]) -> list[Group]:
    return [(bucket, [[Entry(*saved) for saved in row] for row in rows]) for bucket, rows in groups]
