"""The sweep over the schemas of TFDS's catalogue, with generated examples."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.checks", f"{__name__}.sweep")
