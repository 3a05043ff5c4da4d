import gc
import os
import uuid

import pytest
from hypothesis import settings

from collector.base import redact

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")

for _name in [name for name in os.environ if name.startswith("TOKENPULSE_")]:
    del os.environ[_name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Hundreds of child processes would each compile the package again.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # botocore must never go looking for credentials


@pytest.fixture(scope="session", autouse=True)
def _no_state_in_the_home_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _no_state_from_other_tests(monkeypatch):
    """The folder is made only by a test that runs a sidecar."""
    monkeypatch.setenv("XDG_STATE_HOME", f"{os.environ['XDG_STATE_HOME']}/{uuid.uuid4().hex}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Nearly all the tests of the deployment files need Prometheus, Helm or the like."""
    for item in items:
        if item.path.parent.name in ("alerts", "dashboards", "deploy"):
            item.add_marker("integration")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    from tests.support import programs  # Its asserts are rewritten only if it is imported after the lines above.

    programs.are_allowed = bool(item.get_closest_marker("integration"))


@pytest.fixture
def no_cycle_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(autouse=True)
def _no_secrets_from_other_tests(monkeypatch):
    monkeypatch.setattr(redact, "_registry", redact._Registry())
