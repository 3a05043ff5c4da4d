import pytest

from tests.dashboards.history import history


@pytest.fixture(scope="session")
def past(tmp_path_factory):
    with history(tmp_path_factory.mktemp("history")) as loaded:
        yield loaded
