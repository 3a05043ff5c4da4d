"""Run `tokenpulse bench` and read what it stored."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import TOKENPULSE, running, tokenpulse


@dataclass
class Stored:
    folder: Path
    result: object = None
    process: object = None

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def steps(self):
        return self.summary["steps"]

    @property
    def records(self):
        lines = (self.folder / "records.jsonl").read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]

    @property
    def all_text(self):
        return "".join(path.read_text() for path in self.folder.iterdir())


def _new_folder(tmp_path):
    return tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"


def bench(tmp_path, *arguments, code=0, **options):
    folder = _new_folder(tmp_path)
    result = tokenpulse("bench", *arguments, "--out", folder, **options)
    assert code is None or result.returncode == code, result.stdout + result.stderr
    return Stored(folder, result)


@contextmanager
def bench_in_background(tmp_path, *arguments):
    folder, log = _new_folder(tmp_path), tmp_path / "bench.log"
    with running([*TOKENPULSE, "bench", *arguments, "--out", folder], log) as process:
        yield Stored(folder, process=process)
    assert "Traceback" not in log.read_text(), log.read_text()
