"""Measure other processes, and print figures against their targets."""

import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil


def cpu_seconds(pid):
    """Of a process and its living descendants, from the kernel's clock for each. /proc rounds to 10 ms."""
    total = 0.0
    for process in (root := psutil.Process(pid), *root.children(recursive=True)):
        with suppress(OSError):
            total += time.clock_gettime(~process.pid << 3 | 2)
    return total


def megabytes(pid, field="VmRSS"):
    """Resident memory: now, or with `VmHWM` at its peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, Python {platform.python_version()}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print("", *("| " + " | ".join(map(str, line)) + " |" for line in lines), "", sep="\n", flush=True)


def judge(checks):
    """Print (what, measured, target, met) rows and exit, with 1 if any was missed. None means not measured."""
    words = {True: "met", False: "MISSED", None: "not measured"}
    table(("Check", "Measured", "Target", ""), [(*check[:3], words[check[3]]) for check in checks])
    print(machine())
    raise SystemExit(any(check[3] is not True for check in checks))
