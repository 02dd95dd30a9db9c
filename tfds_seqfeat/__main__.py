"""`python -m tfds_seqfeat`."""

import sys

from tfds_seqfeat.tools.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
