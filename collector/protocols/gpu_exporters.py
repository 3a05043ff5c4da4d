"""Read the metrics of dcgm-exporter, nvidia_gpu_exporter or AMD's device-metrics-exporter."""

import hashlib
from collections import defaultdict
from typing import NamedTuple

from collector.base.redact import excerpt
from collector.data.gpu import Gpu
from collector.protocols.exposition import Labels
from collector.protocols.prometheus_text import ExpositionError, NoMetrics, has_prefix, parse_exposition

# Each figure has its families, the best first, with the factor to our unit.
_Families = dict[str, dict[str, float]]
_DCGM: _Families = {
    "clock_mhz": {"DEV_SM_CLOCK": 1},
    "celsius": {"DEV_GPU_TEMP": 1},
    "watts": {"DEV_POWER_USAGE": 1},
    "limit_watts": {"DEV_ENFORCED_POWER_LIMIT": 1, "DEV_POWER_MGMT_LIMIT": 1},
    "joules": {"DEV_TOTAL_ENERGY_CONSUMPTION": 1e-3},
    "use": {"DEV_GPU_UTIL": 0.01, "PROF_GR_ENGINE_ACTIVE": 1},  # A MIG slice has only the second.
    "reasons": {"DEV_CLOCKS_EVENT_REASONS": 1, "DEV_CLOCK_THROTTLE_REASONS": 1},
    "last_xid": {"DEV_XID_ERRORS": 1},
    "uncorrectable": {"DEV_ECC_DBE_VOL_TOTAL": 1, "DEV_ECC_DBE_AGG_TOTAL": 1},
    "remapped_rows": {"DEV_UNCORRECTABLE_REMAPPED_ROWS": 1},
    "failed_remaps": {"DEV_ROW_REMAP_FAILURE": 1},
}
_NVIDIA_SMI: _Families = {
    "clock_mhz": {"clocks_current_sm_clock_hz": 1e-6},
    "celsius": {"temperature_gpu": 1},
    "watts": {"power_draw_watts": 1},
    "limit_watts": {"enforced_power_limit_watts": 1, "power_limit_watts": 1},
    "joules": {"energy_joules": 1},
    "use": {"utilization_gpu_ratio": 1},
    "reasons": {"clocks_event_reasons_active": 1, "clocks_throttle_reasons_active": 1},
    "xid_count": {"xid_errors": 1},
    "uncorrectable": {"ecc_errors_uncorrected_volatile": 1},
    "remapped_rows": {"remapped_rows_uncorrectable": 1},
    "failed_remaps": {"remapped_rows_failure": 1},
    "mig": {"mig_mode_current": 1},
    "labels": {"gpu_info": 1},  # Only this has the index.
}
_AMD: _Families = {
    "clock_mhz": {"clock": 1},
    "celsius": {"junction_temperature": 1, "edge_temperature": 1},
    "watts": {"package_power": 1, "power_usage": 1, "average_package_power": 1},
    "joules": {"energy_consumed": 1e-6},
    "use": {"gfx_activity": 0.01, "usage": 0.01},
    "uncorrectable": {"ecc_uncorrect": 1},
}
_EXPORTERS = {"DCGM_FI_": _DCGM, "nvidia_smi_": _NVIDIA_SMI, "amd_gpu_": _AMD, "gpu_": _AMD}

# For "not supported", DCGM has numbers from 0x7ffffff0 up, and AMD has all ones in 16, 32 or 64 bits. A sensor that
# is absent may also read 0. All of those lie outside these ranges.
_RANGES = {
    "clock_mhz": (1, 10_000),
    "celsius": (1, 150),
    "watts": (1, 10_000),
    "limit_watts": (1, 10_000),
    "joules": (1e-3, 1e12),
    "use": (0, 1),
}
_COUNTS = (0, 65_534)
_REASON_BITS = {"heat": 0x20 | 0x40, "power_cap": 0x4, "power_brake": 0x80, "hardware": 0x8}  # These are NVML's.
_MEMORY_ERRORS = ("uncorrectable", "remapped_rows", "failed_remaps")
_OF_ONE_SERIES = {"clock_type", "clock_index", "xid", "err_code", "err_msg"}  # These labels do not describe the GPU.
_NAME_CHARS = 63
_NO_GPUS = "the endpoint has no GPU of dcgm-exporter, nvidia_gpu_exporter or AMD's exporter; check --gpu-metrics-url"


class ListedGpu(NamedTuple):
    gpu: Gpu
    host: str
    label_sets: list[Labels]  # A GPU is listed once for each pod or MIG slice.
    pods: frozenset[tuple[str, str]]
    is_sliced: bool


def read_gpus(text: str) -> list[ListedGpu]:
    """Return each whole GPU once, or raise ExpositionError."""
    prefix = next((prefix for prefix in _EXPORTERS if has_prefix(text, prefix)), None)
    if prefix is None:
        raise ExpositionError(_NO_GPUS)
    figures = _EXPORTERS[prefix]
    try:
        exposition = parse_exposition(text, prefix, tuple(name for families in figures.values() for name in families))
    except NoMetrics:
        raise ExpositionError(_NO_GPUS) from None
    found: dict[tuple[str, str], _Series] = defaultdict(_Series)
    for figure, families in figures.items():
        for family, factor in families.items():
            for labels, value in exposition.samples(family):
                if any(key := _key_of(labels, prefix)):
                    found[key].add(figure, family, labels, value * factor)
    if not found:
        raise ExpositionError(_NO_GPUS)
    listed = [series.listed(key) for key, series in found.items()]
    return sorted(listed, key=lambda each: (each.host, len(each.gpu.name), each.gpu.name))


def _first(labels: Labels, *names: str) -> str:
    return next((labels[name] for name in names if labels.get(name)), "")


def _host_of(labels: Labels) -> str:
    return _first(labels, "Hostname", "hostname", "instance")


def _key_of(labels: Labels, prefix: str) -> tuple[str, str]:
    """AMD's partitions share a serial number, and each has an index of its own."""
    unique = _first(labels, "UUID", "uuid", "gpu_uuid", "GPU_UUID", "serial_number")
    index = "" if prefix == "nvidia_smi_" else _first(labels, "gpu", "gpu_id")
    return unique or (index and _host_of(labels)), index


class _Series:
    """The series of one GPU."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[float]]] = {}
        self._label_sets: dict[frozenset[tuple[str, str]], Labels] = {}
        self._xids: dict[int, float] = {}

    def add(self, figure: str, family: str, labels: Labels, value: float) -> None:
        own = {name: text for name, text in labels.items() if text and name not in _OF_ONE_SERIES}
        self._label_sets[frozenset(own.items())] = own
        lowest, highest = _RANGES.get(figure, _COUNTS)
        if not lowest <= value <= highest or not labels.get("clock_type", "system").lower().endswith("system"):
            return
        if figure == "last_xid":
            self._xids[int(value)] = 1
        elif figure == "xid_count" and (code := labels.get("xid", "")).isdecimal() and len(code) <= 5:
            self._xids[int(code)] = value
        else:
            self._values.setdefault(figure, {}).setdefault(family, []).append(value)

    def _value(self, figure: str) -> float | None:
        """Repeats are never added up. Where they differ, as slices' use does, the largest stands for the GPU."""
        return next((round(max(values), 3) for values in self._values.get(figure, {}).values()), None)

    def listed(self, key: tuple[str, str]) -> ListedGpu:
        label_sets = list(self._label_sets.values())
        merged = {name: text for labels in label_sets for name, text in labels.items()}
        reasons = self._value("reasons")
        gpu = Gpu(
            name=excerpt(_first(merged, "gpu", "gpu_id", "index") or key[0].removeprefix("GPU-")[:8], _NAME_CHARS),
            id=hashlib.sha256(repr(key).encode()).hexdigest()[:10],
            clock_mhz=self._value("clock_mhz"),
            celsius=self._value("celsius"),
            watts=self._value("watts"),
            limit_watts=self._value("limit_watts"),
            joules=self._value("joules"),
            use=self._value("use"),
            held_by=None if reasons is None else tuple(why for why, bit in _REASON_BITS.items() if int(reasons) & bit),
            xids=self._xids,
            memory_errors={kind: count for kind in _MEMORY_ERRORS if (count := self._value(kind)) is not None},
        )
        # In Prometheus's federation, `pod` may be the exporter's own.
        pods = [
            (_first(labels, "exported_namespace", "namespace", "pod_namespace"), pod)
            for labels in label_sets
            if (pod := _first(labels, "exported_pod", "pod", "pod_name"))
        ]
        is_partition = merged.get("gpu_compute_partition_type", "spx").lower() not in ("spx", "none", "na")
        is_sliced = "GPU_I_ID" in merged or is_partition or bool(self._value("mig"))
        return ListedGpu(gpu, excerpt(_host_of(merged), _NAME_CHARS), label_sets, frozenset(pods), is_sliced)
