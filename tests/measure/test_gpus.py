"""From a GPU exporter's scrape to its figures, and from those to joules a token."""

import pytest

from collector.bench.gpus import use_in_step
from collector.data.gpu import Gpu
from collector.data.snapshot import Scrape, ServerView, Snapshot
from collector.measure.gpu_choice import choose
from collector.measure.gpu_meter import GpuMeter
from collector.measure.gpu_reader import GpuScrape
from collector.protocols.gpu_exporters import read_gpus
from collector.protocols.prometheus_text import ExpositionError
from tests.support.programs import shared


def lines(prefix, labels, **values):
    return "".join(f"{prefix}{name}{{{labels}}} {value}\n" for name, value in values.items())


def dcgm(index, more="", **values):
    return lines("DCGM_FI_DEV_", f'gpu="{index}",UUID="GPU-{index}"{more}', **(values or {"POWER_USAGE": 300}))


def picked(exposition, *selector, is_on_its_host=False, earlier=()):
    return choose(read_gpus(exposition), tuple(each.split("=") for each in selector), is_on_its_host, earlier)


NVIDIA_SMI = lines("nvidia_smi_", 'uuid="a",index="3"', gpu_info=1) + lines(
    "nvidia_smi_",
    'uuid="a"',
    clocks_current_sm_clock_hz=8.1e8,
    temperature_gpu=90,
    power_draw_watts=250,
    energy_joules_total=5000,
    utilization_gpu_ratio=0.5,
    ecc_errors_uncorrected_volatile_total=2,
)
AMD = lines(
    "amd_gpu_",
    'gpu_id="3",serial_number="s"',
    edge_temperature=65535,
    junction_temperature=90,
    package_power=250,
    energy_consumed=5e9,
    gfx_activity=50,
    ecc_uncorrect_total=2,
) + "".join(
    lines("amd_gpu_", f'gpu_id="3",serial_number="s",clock_type="GPU_CLOCK_TYPE_{kind}"', clock=mhz)
    for kind, mhz in (("MEMORY", 1300), ("SYSTEM", 810))
)
DCGM = dcgm(
    3, SM_CLOCK=810, GPU_TEMP=90, POWER_USAGE=250, TOTAL_ENERGY_CONSUMPTION=5e6, GPU_UTIL=50, ECC_DBE_VOL_TOTAL=2
)


@pytest.mark.parametrize(
    "exposition", [DCGM, NVIDIA_SMI, AMD, AMD.replace("amd_", "")], ids=["dcgm", "smi", "amd", "old amd"]
)
def test_each_exporter_comes_to_the_same_units(exposition):
    [gpu] = picked(exposition).gpus
    figures = {"clock_mhz": 810, "celsius": 90, "watts": 250, "joules": 5000, "use": 0.5}
    assert gpu == Gpu(name="3", id=gpu.id, memory_errors={"uncorrectable": 2}, **figures)


def test_reasons_and_xids():
    [gpu] = picked(dcgm(0, CLOCKS_EVENT_REASONS=0x45) + dcgm(0, ',err_code="79"', XID_ERRORS=79)).gpus
    assert (gpu.held_by, gpu.xids) == (("heat", "power_cap"), {79: 1})
    assert picked(NVIDIA_SMI + 'nvidia_smi_xid_errors_total{uuid="a",xid="48"} 2\n').gpus[0].xids == {48: 2}


@pytest.mark.parametrize("blank", [0x7FFFFFF2, 0x7FFFFFFFFFFFFFF2, 140737488355330.0, 65535, "NaN", -1])
def test_a_blank_value_is_unknown(blank):
    names = ("SM_CLOCK", "POWER_USAGE", "GPU_UTIL", "XID_ERRORS", "ECC_DBE_VOL_TOTAL", "CLOCKS_EVENT_REASONS")
    [gpu] = picked(dcgm(0, GPU_TEMP=40, **dict.fromkeys(names, blank))).gpus
    assert gpu == Gpu(name="0", id=gpu.id, celsius=40)


def test_published_scrapes():
    pages = {path.stem: path.read_text() for path in shared("gpu/exporters").glob("*.prom")}
    assert all(read_gpus(exposition) for exposition in pages.values())
    [capped] = picked(pages["dcgm-ericsson"]).gpus
    assert (capped.clock_mhz, capped.celsius, capped.watts, capped.use) == (660, 74, 68.244, 0.91)
    assert len(picked(pages["dcgm-aicr"]).gpus) == 8
    assert [gpu.watts for gpu in picked(pages["dcgm-aicr"], "pod=vllm-*").gpus] == [113.611]


PODS = dcgm(0, ',pod="a"') + dcgm(1, ',pod="a"') + dcgm(2, ',pod="b"') + dcgm(2, ',pod="c"') + dcgm(3)
SLICES = dcgm(0, ',GPU_I_ID="1",pod="a"') + dcgm(0, ',GPU_I_ID="2"')


@pytest.mark.parametrize(
    ("exposition", "selector", "names", "doubt"),
    [
        (PODS, ["pod=a"], "01", None),
        (PODS, ["gpu=0", "gpu=1", "gpu=2", "pod=a"], "01", None),
        (PODS, ["pod=b"], "2", "several pods share"),
        (PODS, ["gpu=[13]"], "13", "one pod"),
        (SLICES, ["pod=a"], "0", "slices"),
        (dcgm(0) + dcgm(1), [], "01", "may not all be this server's"),
        (dcgm(0), [], "0", None),
    ],
)
def test_which_gpus_are_picked_and_whether_they_are_the_servers_alone(exposition, selector, names, doubt):
    choice = picked(exposition, *selector, is_on_its_host=True)
    assert [(gpu.name, gpu.watts) for gpu in choice.gpus] == [(name, 300) for name in names]
    assert doubt in choice.doubt if doubt else choice.doubt is None


def test_a_lone_gpu_of_another_host_needs_a_selector():
    assert picked(dcgm(0)).doubt


def test_a_selector_that_matches_nothing_lists_the_labels():
    with pytest.raises(ExpositionError, match=r"no GPU has pod=z; .* pod=a\|b\|c, gpu=0\|1\|2\|3, UUID="):
        picked(PODS, "pod=z")


def test_a_gpu_is_still_read_once_its_pod_has_gone():
    earlier = [gpu.id for gpu in picked(PODS, "pod=a").gpus]
    choice = picked(dcgm(0) + dcgm(1, ',pod="new"') + dcgm(3), "pod=a", earlier=earlier)
    assert [gpu.name for gpu in choice.gpus] == ["0"]
    assert choice.doubt


@pytest.mark.parametrize("exposition", ["", "<html>", "vllm:num_requests_running 1\n", "gpu_nodes_total 0\n"])
def test_a_scrape_without_gpus(exposition):
    with pytest.raises(ExpositionError, match="check --gpu-metrics-url"):
        read_gpus(exposition)


def scrapes(seconds, interval, refresh=30, unit=1.0, has_counter=True):
    """Two GPUs draw 400 W each. The gauge wanders around that, and the counter is exact at each refresh."""
    for at in range(1000, 1000 + seconds, interval):
        age = (at + 7) // refresh
        joules = unit * 400 * age * refresh if has_counter else None
        yield GpuScrape(at, tuple(Gpu(name=name, watts=390 + 20 * (age % 2), joules=joules) for name in "01"))


def metered(readings, tokens_at=lambda at: 200 * at):
    meter = GpuMeter()
    for scrape in readings:
        snapshot = Snapshot(counters={"output_tokens": tokens_at(scrape.at - 2)})
        meter.add(scrape, ServerView(Scrape(scrape.at - 2, 0, snapshot), 2, snapshot, None, 0, False))
    return meter.status


@pytest.mark.parametrize("exporter", [{}, {"refresh": 1}, {"has_counter": False}, {"unit": 1000}])
def test_joules_a_token(exporter):
    assert metered(scrapes(400, 5, **exporter)).joules_per_token == pytest.approx(4, rel=0.02)


def test_joules_a_token_are_never_far_off_while_the_first_refreshes_come():
    figures = [metered(scrapes(seconds, 4)).joules_per_token for seconds in range(4, 200, 4)]
    assert figures[0] is None and figures[-1]
    assert all(figure == pytest.approx(4, rel=0.1) for figure in figures if figure is not None)


@pytest.mark.parametrize(
    ("readings", "tokens_at", "reason"),
    [
        (scrapes(400, 5), lambda at: 50, "no token was made"),
        (scrapes(400, 5), lambda at: at % 1380, "not yet changed"),
        (scrapes(400, 5, refresh=10**3), lambda at: at, "not yet changed"),
        ([each._replace(doubt="it is shared") for each in scrapes(400, 5)], lambda at: at, "it is shared"),
        ([*scrapes(400, 5), GpuScrape(1400, problem="refused")], lambda at: at, "cannot be read: refused"),
    ],
)
def test_joules_a_token_are_absent_with_a_reason(readings, tokens_at, reason):
    status = metered(readings, tokens_at)
    assert status.joules_per_token is None
    assert reason in status.note


def test_a_step_must_outlast_the_exporters_refresh():
    short, long = (use_in_step(list(scrapes(seconds, 1)), seconds) for seconds in (30, 120))
    assert short.watts is None and "refreshes every 30 s" in short.note
    assert (long.watts, long.note) == (pytest.approx(800), None)
