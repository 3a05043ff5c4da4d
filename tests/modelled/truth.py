"""What users of a modelled server really met, from its full metrics, whatever the sidecar was allowed to see."""

from statistics import mean

from collector.data.observation import ScrapeFinished
from tests.modelled.scenarios import CHANGE_AT

_LONG_WAIT = 0.5
_CROWDED = 2.0


def _between(scrapes, start, end):
    return [scrape for scrape in scrapes if start <= scrape.at <= end]


def _mean_wait(scrapes):
    """Requests that have finished give their own waits, and Little's law gives those of the rest."""
    first, last = scrapes[0].snapshot, scrapes[-1].snapshot
    queue = last.histograms["queue"].since(first.histograms["queue"])
    waiting_seconds = mean(each.snapshot.gauges["requests_waiting"] for each in scrapes) * (
        scrapes[-1].at - scrapes[0].at
    )
    return max(queue.sum, waiting_seconds) / max(queue.count, 1)


def _token_seconds(scrapes):
    first, last = scrapes[0].snapshot, scrapes[-1].snapshot
    if "inter_token" in last.histograms:
        gaps = last.histograms["inter_token"].since(first.histograms["inter_token"])
        return gaps.sum / max(gaps.count, 1)
    stream_seconds = mean(each.snapshot.gauges["requests_running"] for each in scrapes) * (
        scrapes[-1].at - scrapes[0].at
    )
    return stream_seconds / max(last.counters["output_tokens"] - first.counters["output_tokens"], 1)


def users_suffer(observations, at):
    """Tell whether, around this time, users waited half a second on average or got half of their earlier speed."""
    scrapes = [each.scrape for each in observations if isinstance(each, ScrapeFinished)]
    usual = _token_seconds(_between(scrapes, 0, min(at, CHANGE_AT)))
    is_crowded = _token_seconds(_between(scrapes, at - 90, at)) >= _CROWDED * usual
    return is_crowded or _mean_wait(_between(scrapes, at - 150, at + 30)) >= _LONG_WAIT
