import pytest

from tests.launcher.conftest import end, measure, post, tick  # noqa: F401
from tests.support.api import Api


@pytest.fixture
def api(owner, cluster):
    return Api(owner)
