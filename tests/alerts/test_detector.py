"""The real detector and metrics endpoint, in virtual time, give the series that the rules read."""

from collector.data.observation import ProbeFinished, ServerDetected
from collector.data.record import Record
from collector.data.status import TargetStatus
from collector.health.detector import Detector
from collector.health.pace import Pace
from exporters.prometheus.endpoint import MetricsEndpoint
from tests.alerts.pods import GONE, Pod
from tests.alerts.promtool import Fires, Story, check
from tests.alerts.rules import backwards
from tests.modelled import traffic
from tests.modelled.engine import Speeds
from tests.modelled.hardware import SERVERS
from tests.modelled.observe import observe
from tests.support.exposition import families

MINUTES = 30


def series_of(page):
    series = {"up": 1}
    for family in families(page):
        for sample in family.samples:
            labels = [f'{name}="{value}"' for name, value in sample.labels.items() if name != "target"]
            if not sample.name.endswith("_bucket"):
                series[",".join([sample.name.removeprefix("tokenpulse_"), *labels])] = sample.value
    return series


def watch(observations, start=0, end=MINUTES):
    """Return the pages of a sidecar that runs between these minutes. The observations' clock starts with it."""
    detector, page = Detector(Pace(learn_for=300, accept_after=86400)), MetricsEndpoint()
    waiting, identity, pages = list(observations)[::-1], None, {}
    for second in range(0, (end - start) * 60 + 1, 15):
        while waiting and getattr(waiting[-1], "scrape", waiting[-1]).at <= second:
            observation = waiting.pop()
            detector.observe(observation)
            if isinstance(observation, ProbeFinished):
                page.add_record("t", observation.probe, observation.record)
            if isinstance(observation, ServerDetected):
                identity = observation.identity
        detector.advance(second)
        status = TargetStatus(
            name="t", started_at=start * 60, identity=identity, server=None, verdict=detector.verdict()
        )
        page.statuses = lambda status=status: [status]
        pages[start + second / 60] = series_of(page)
    return pages | {end + 0.25: GONE}


def server(seed, slowdown=1.0, slow_from=0, surge=1.0):
    """The server is lightly loaded, so that its unloaded speed can be known. The surge begins after 12 minutes."""
    hardware, trace = SERVERS["large-stalling"], traffic.random_trace()
    rate = 0.12 * traffic.capacity(hardware, trace)
    arrivals = [
        *traffic.arrivals(trace, rate, 0, 720, seed),
        *traffic.arrivals(trace, rate * surge, 720, MINUTES * 60, seed),
    ]

    def speeds(now):
        return Speeds(decode=slowdown) if now >= slow_from * 60 else Speeds()

    return observe(hardware, arrivals, MINUTES * 60, seed=seed, speeds=speeds)


def maintenance():
    """From the fifth minute on, every probe gets a 503 with a Retry-After, and the sidecar waits for a minute."""
    for second in range(0, 300, 10):
        yield ProbeFinished("t", second, "p", Record(started_at=second, mode="plain", outcome="ok", duration_seconds=1))
    for second in range(300, MINUTES * 60, 60):
        record = Record(
            started_at=second, mode="plain", outcome="server_error", duration_seconds=0.01, retry_after_seconds=3600
        )
        yield ProbeFinished("t", second, "p", record)


def test_what_the_detector_finds_is_what_fires(tmp_path):
    stories = {
        "replicas under different loads": Story(Pod(watch(server(1))), Pod(watch(server(2, surge=3)), "b")),
        "a slow pod is replaced by a slow one": Story(
            Pod(watch(server(3, slowdown=1.6, slow_from=12), end=18)),
            Pod(watch(server(4, slowdown=1.6), start=19), "b"),
            Fires("TokenThroughputDrop", 12, 16, 22, 23.5),
            Fires("ReplicaSlow", 18, 22, 24),
            Fires("ReplicaSlow", 19, 27, instance="b"),
        ),
        # Alertmanager waits another 30 seconds.
        "maintenance": Story(Pod(watch(maintenance())), Fires("ProbesFailing", 5, 8.5)),
    }
    check(tmp_path, stories, MINUTES, backwards())
