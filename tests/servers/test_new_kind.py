"""A server kind is one file, and no source outside its package names one."""

import json
import re
import shutil
import subprocess
import sys

from collector.servers import kinds
from tests.support.mock import Mock, reply
from tests.support.programs import ROOT

ACME = """
from collector.data.lineup import ServerTiming
from collector.protocols.json_values import dig, to_seconds
from collector.servers.profile import Profile
from collector.servers.server_info import ServerInfo


def identify(get, model):
    return ServerInfo(kind="acme", model=dig(get("/acme"), "model"), has_metrics=False) if get("/acme") else None


def read_timing(headers, extras):
    return ServerTiming(source="body", total=to_seconds(dig(extras, "took", "us"), 1e-6))


PROFILE = Profile(title="Acme", identify=identify, read_timing=read_timing, phases_advice="turn timings on")
"""


def test_one_new_file_makes_a_kind(tmp_path):
    for package in ("collector", "exporters"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "collector/servers/kinds/acme.py").write_text(ACME)

    def tokenpulse(*arguments):
        command = [sys.executable, "-m", "collector", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    answer = {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}], "took": {"us": 7}}
    with Mock(reply(answer), pages={"/acme": reply({"model": "anvil"})}) as server:
        assert "Acme, model anvil" in tokenpulse("probe", server.url, "--mode", "plain")
        [record] = json.loads(tokenpulse("probe", server.url, "--mode", "plain", "--server", "acme", "--json"))
    assert record["phases"]["unexplained"] == 7e-6
    assert "auto|acme|" in tokenpulse("probe", "--help")


def test_no_other_source_names_a_kind():
    # "openai" is also the name of an API that every kind has, and of a company that hosts it.
    any_name = "|".join({*kinds.NAMES, r"llama\.cpp"} - {"openai"})
    # "minimum" does not name NIM, and ollama.com is the domain of a hosted provider.
    names = re.compile(rf'(?<![a-z])(?!ollama\.com")({any_name})', re.IGNORECASE)
    allowed = ("collector/servers/", "collector/simulator/", "collector/cli/simulate.py")
    allowed += ("collector/base/keylike.py",)  # Some manuals give a server's name as the key, and that is no secret.
    sources = [path for package in ("collector", "exporters") for path in (ROOT / package).rglob("*.py")]
    naming = [str(path.relative_to(ROOT)) for path in sources if names.search(path.read_text())]
    assert [path for path in naming if not path.startswith(allowed)] == []
