"""What a GPU exporter says of a server's GPUs, in the units that all exporters share."""

from msgspec import Struct


class Gpu(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One whole GPU at one moment. What its exporter does not report is None, or has no key."""

    name: str  # This is its index, as in "3", with its host before it if the GPUs of several hosts are read.
    id: str = ""  # This tells it from a GPU of the same name on another host.
    clock_mhz: float | None = None
    celsius: float | None = None
    watts: float | None = None
    limit_watts: float | None = None
    joules: float | None = None  # This counts up from the driver's start.
    use: float | None = None  # This is the share of the time in which it was busy.
    held_by: tuple[str, ...] | None = None  # These hold its clock down: "heat", "power_cap", "power_brake", "hardware".
    xids: dict[int, float] = {}  # This counts by code. dcgm-exporter has only the last code, which counts as 1.
    memory_errors: dict[str, float] = {}  # This counts "uncorrectable", "remapped_rows" and "failed_remaps".


class GpuStatus(Struct, frozen=True, kw_only=True):
    gpus: tuple[Gpu, ...] = ()  # There are none while they cannot be read.
    joules_per_token: float | None = None
    note: str | None = None  # This says why there are no GPUs, or no joules a token.


class GpuUse(Struct, frozen=True, kw_only=True):
    """What a server's GPUs did over a span of time, such as a step of a load test."""

    gpus: int = 0
    use: float | None = None  # This is the mean over the GPUs.
    watts: float | None = None  # This is their sum.
    lowest_clock_mhz: float | None = None
    highest_celsius: float | None = None
    note: str | None = None  # This says why figures are missing, or why the power is not this server's alone.
