"""Describes a pipeline, so that a saved state is refused by any other."""

import hashlib
from collections.abc import Sequence

from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.plan import (
    Engine,
)
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.routing import shuffling_of


def identity_of(
    sources: Sequence[PlannedSource],
    steps_identity: str,
    options: Options,
    engine: Engine,
    shards: int,
) -> str:
    """Gives `Plan.identity`, which is alike in every process."""
    data = [
        (source.split.identity, source.weight, [leaf.path for leaf in source.leaves])
        for source in sources
    ]
    # A copy of the data in another place may be read in another order.
    orders = [
        (
            shuffling_of(source, options, engine, (0, shards)).name,
            source.expansion and (source.pool, bool(source.split.remote_files)),
        )
        for source in sources
    ]
    batching = (options.batch_size, options.batching, options.epochs is None)
    return repr((data, steps_identity, batching, orders, shards))


def fingerprints_of(source: PlannedSource) -> list[str | None]:
    """Gives a source's part of `Plan.fingerprints`."""
    stages = (*source.stages_ahead, *source.all_stages)
    digests = [stage.fingerprint for stage in stages if stage.calls_function]
    if source.results and source.expansion:
        # A position means another sample if any example's count differs.
        digests.append(hashlib.sha256(source.expansion.starts.tobytes()).hexdigest()[:16])
    return digests
