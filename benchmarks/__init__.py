"""tfds_seqfeat against its peers.

`python -m benchmarks` times plain reading, `python -m benchmarks.training` training jobs, and
`python -m benchmarks.importing` imports. `python -m benchmarks.report` turns their results into
tables and a chart. They need Linux.
"""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("HF_DATASETS_OFFLINE", "1")
