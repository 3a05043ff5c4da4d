"""The simulator's GPUs, shown as dcgm-exporter shows them with its default counters."""

import uuid
from collections import deque

from collector.simulator.clock import now
from collector.simulator.faults import InjectedFaults

_COUNT = 4
_FAULTY = 3  # The faults are this GPU's. The others wait for it, as in tensor parallelism.
_FULL_MHZ, _IDLE_MHZ = 1980, 345  # The figures are those of an H100.
_IDLE_WATTS, _BUSY_WATTS = 70, 600
_USE_SECONDS = 1.0  # The driver's figure for use covers about so long.


class Gpus:
    """The GPUs outlive the engine's restarts. Their use and power follow its steps."""

    def __init__(self) -> None:
        self._ids = [uuid.uuid4() for _ in range(_COUNT)]
        self._started = now()
        self._work_joules = [0.0] * _COUNT
        self._steps: deque[tuple[float, float]] = deque()  # Each has its end and its length.
        self._last_xid = 0

    def add_step(self, seconds: float, faults: InjectedFaults) -> None:
        self._steps.append((now(), seconds))
        while self._steps[0][0] < now() - _USE_SECONDS:
            self._steps.popleft()
        for index in range(_COUNT):
            self._work_joules[index] += seconds * _work_watts(index, faults)

    def exposition(self, faults: InjectedFaults) -> str:
        self._last_xid = faults.gpu_xid or self._last_xid  # The real gauge never goes back to 0 either.
        at = now()
        since = at - _USE_SECONDS
        use = min(sum(min(seconds, end - since) for end, seconds in self._steps if end > since) / _USE_SECONDS, 1.0)
        families: dict[str, list[str]] = {}
        for index, gpu_id in enumerate(self._ids):
            share = _clock_share(index, faults)
            joules = _IDLE_WATTS * (at - self._started) + self._work_joules[index]
            figures = {
                "SM_CLOCK": round(_FULL_MHZ * share) if use else _IDLE_MHZ,
                "GPU_TEMP": 90 if share < 1 else round(35 + 30 * use),
                "POWER_USAGE": round(_IDLE_WATTS + use * _work_watts(index, faults), 3),
                "TOTAL_ENERGY_CONSUMPTION": round(1000 * joules),
                "GPU_UTIL": round(100 * use),
                "XID_ERRORS": self._last_xid if index == _FAULTY else 0,
            }
            labels = f'gpu="{index}",UUID="GPU-{gpu_id}",modelName="Simulated GPU",Hostname="simulator"'
            for name, value in figures.items():
                families.setdefault(name, []).append(f"DCGM_FI_DEV_{name}{{{labels}}} {value}\n")
        return "".join(line for lines in families.values() for line in lines)


def _clock_share(index: int, faults: InjectedFaults) -> float:
    return faults.gpu_clock_share if index == _FAULTY else 1.0


def _work_watts(index: int, faults: InjectedFaults) -> float:
    return (_BUSY_WATTS - _IDLE_WATTS) * _clock_share(index, faults)
