"""The figures of a target's GPUs, under the same names whichever exporter gave them."""

from collections.abc import Iterator

from collector.data.gpu import GpuStatus
from exporters.prometheus.series import Series, counter, gauge


def gpu_series(status: GpuStatus, target: dict[str, str]) -> Iterator[Series]:
    yield gauge("gpu_scrape_success", "1 if the GPU exporter was read and a GPU was picked.", bool(status.gpus), target)
    yield gauge("gpu_joules_per_token", "GPU energy for an output token of late.", status.joules_per_token, target)
    for gpu in status.gpus:
        labels = {**target, "gpu_index": gpu.name}
        yield gauge("gpu_clock_hertz", "The clock of the GPU's cores.", gpu.clock_mhz and gpu.clock_mhz * 1e6, labels)
        yield gauge("gpu_temperature_celsius", "The GPU's temperature.", gpu.celsius, labels)
        yield gauge("gpu_power_watts", "The power that the GPU draws.", gpu.watts, labels)
        yield gauge("gpu_utilization_ratio", "Share of the time in which the GPU was busy.", gpu.use, labels)
        yield counter("gpu_energy_joules", "The GPU's energy since its driver started.", gpu.joules, labels)
