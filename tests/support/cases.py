"""Situations from public reports, written anew as small files in tests/cases.

`reply.json` answers the generation request: its `writes` are pairs of a wait in ms and a text.
`routes.json` maps GET paths to their JSON, and `metrics.txt` is the metrics endpoint.
"""

import json
from itertools import accumulate

from tests.support import mock
from tests.support.programs import ROOT
from tests.support.replay import replay

CASES = ROOT / "tests" / "cases"


def _reply_file(name):
    return json.loads((CASES / name / "reply.json").read_text())


def case_reply(name):
    """The case's reply as a script for a Mock."""
    reply = _reply_file(name)
    headers = {"Content-Type": reply["type"], "Transfer-Encoding": "chunked", **reply["headers"]}
    writes = [part for wait, text in reply["writes"] for part in (wait / 1000, mock.chunk(text.encode()))]
    return [mock.head(reply["status"], headers), *writes, mock.END]


def case_pages(name, metrics_path="/metrics"):
    routes, metrics = CASES / name / "routes.json", CASES / name / "metrics.txt"
    documents = json.loads(routes.read_text()) if routes.exists() else {}
    pages = {path: mock.reply(document) for path, document in documents.items()}
    if metrics.exists():
        pages[metrics_path] = mock.reply(metrics.read_text(), kind="text/plain")
    return pages


def case_server(name, metrics_path="/metrics"):
    has_reply = (CASES / name / "reply.json").exists()
    return mock.Mock(case_reply(name) if has_reply else mock.chat, case_pages(name, metrics_path))


def replay_case(name, **options):
    """The case's reply through the decoders, on an exact clock."""
    reply = _reply_file(name)
    times = accumulate(wait / 1000 for wait, _ in reply["writes"])
    pieces = [(at, text.encode()) for at, (_, text) in zip(times, reply["writes"], strict=True)]
    return replay(pieces, {"content-type": reply["type"], **reply["headers"]}, reply["status"], **options)
