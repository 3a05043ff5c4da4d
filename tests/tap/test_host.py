"""Real Ollama refuses a `Host` that is not local while it listens on loopback."""

import pytest

from tests.support.real import ollama
from tests.support.sidecar import sidecar
from tests.support.web import WEB

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.mark.parametrize(("host", "status"), [("0.0.0.0", 200), ("127.0.0.1", 403)])
def test_users_may_call_an_exposed_tap_by_any_name_and_a_local_one_keeps_ollamas_guard(url, tmp_path, host, status):
    with sidecar(tmp_path, url, "--interval", "0", "--tap", f"{host}:0") as watching:
        watching.until(lambda metrics: metrics("target_info", server="ollama"))
        tap = watching.listener("tap").replace(host, "127.0.0.1")
        assert WEB.get(f"{tap}/api/tags", headers={"Host": "gpu.example.com:8081"}).status_code == status
