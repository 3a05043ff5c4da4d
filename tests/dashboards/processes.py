"""The real sidecar and the real load test, each with a metrics port."""

from contextlib import contextmanager

import yaml

from tests.support.programs import ROOT, TOKENPULSE, running


@contextmanager
def sidecar(folder, address, targets, *flags):
    """`targets` are entries of a config file. Yields the process."""
    stem = folder / f"sidecar-{address.rpartition(':')[2]}"
    stem.with_suffix(".yml").write_text(yaml.safe_dump({"targets": targets}))
    command = [*TOKENPULSE, "run", "--config", stem.with_suffix(".yml"), "--listen", address, *flags]
    with running(command, stem.with_suffix(".log"), cwd=ROOT) as process:
        yield process


@contextmanager
def load_test(out, address, url, *flags):
    command = [*TOKENPULSE, "bench", url, "--listen", address, "--out", out, *flags]
    with running(command, out.with_suffix(".log"), cwd=ROOT) as process:
        yield process
