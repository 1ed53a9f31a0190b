"""What the tests share: a fake Slurm, the real one, and a running instance."""

import pytest

pytest.register_assert_rewrite("tests.support.oracle")
