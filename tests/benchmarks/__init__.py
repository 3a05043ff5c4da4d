"""Benchmarks, each run with `make benchmark NAME=...`. They need Linux. docs/how-it-works/ has the results."""

import atexit
import os
import shutil
import tempfile

# The sidecars that benchmarks start keep their state as they do by default, but not in the user's own folder.
if "PYTEST_VERSION" not in os.environ:
    os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="tokenpulse-state-")
    atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)
