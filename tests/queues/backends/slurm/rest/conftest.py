import pytest

from tests.support.slurmrestd import Replies, backend_on


@pytest.fixture
def replies(request):
    """Of 24.11, unless a test names others."""
    return Replies.of(getattr(request, "param", "24.11"))


@pytest.fixture
def backend(replies):
    return backend_on(replies)
