"""How often the detector pages falsely, and which faults it catches, on production traces through modelled servers.

The detector is tuned on the small and the large servers. The default ones are held out, so do not tune on them.
"""

import itertools
import math
import zlib
from collections import Counter
from multiprocessing import Pool
from statistics import median
from typing import NamedTuple

import click

from collector.data.observation import time_of
from collector.data.verdict import Change
from collector.health.detector import Detector
from collector.health.pace import Pace
from tests.benchmarks.reporting import judge, table
from tests.modelled import scenarios, traffic, truth, views
from tests.modelled.hardware import SERVERS
from tests.modelled.scenarios import CHANGE_AT, LOADS, SITUATIONS
from tests.support.programs import ROOT

HELD_OUT = ("medium-stalling", "medium-chunked")
TRACES = ("chat", "code", "long")
VIEWS = ("everything", "no_step_timings", "no_probes", "counters_only", "counted_at_finish", "no_metrics", "in_lumps")
OF_THE_SERVER = ("slow", "stalled", "first_token_slow")
PACE = Pace(learn_for=300, accept_after=86400)
READ_EVERY = 60

LEAST_HEALTHY_HOURS = 100
MOST_FALSE_PAGES_A_DAY = 0.1
# The counts are small, so a detector that just meets an aim would miss it on about half of all seeds.
# A count therefore fails only if such a detector would do as badly less often than this.
BY_CHANCE = 0.05


class Target(NamedTuple):
    least_caught: float
    name: str  # This is the condition that describes the fault.
    longest_median_delay: float | None = None
    longest_median_page: float | None = None


TARGETS = {
    "20% slower": Target(0.9, "slow", 150),
    "40% slower": Target(0.95, "slow", 150),
    "60% slower": Target(0.9, "slow", 150, 60),
    "70% slower": Target(0.95, "slow", 150),
    "90% slower": Target(0.95, "slow", 150),
    "40% slower with a surge": Target(0.85, "slow"),
    "30% slower over an hour": Target(0.9, "slow"),
    "prefill twice as slow": Target(0.6, "first_token_slow"),
    "prefill ten times as slow": Target(0.9, "first_token_slow", None, 180),
    "stalls": Target(0.6, "stalled"),
}


class Run(NamedTuple):
    server: str
    trace: str
    load: str
    situation: str
    seed: int

    def __str__(self):
        return f"{self.seed}, {self.server}, {self.trace}, {self.load}, {self.situation}"

    @property
    def healthy_seconds(self):
        situation = SITUATIONS[self.situation]
        return situation.seconds if situation.healthy else CHANGE_AT


class Replay(NamedTuple):
    run: Run
    view: str
    false_alarms: list[Change]
    catches: list[Change]
    load_ratios: list[float | None]  # There is one for each minute after the learning time.


def is_false(change, observations):
    """A healthy server is not slow or stalled. It may be overloaded, so the other conditions are checked."""
    return change.condition in OF_THE_SERVER or not truth.users_suffer(observations, change.at)


def replay(run, view, observations):
    detector, alarms, load_ratios = Detector(PACE), [], []
    next_reading = PACE.learn_for
    for observation in getattr(views, view)(observations):
        alarms += [change for change in detector.observe(observation) if change.opened or change.severity == "page"]
        if run.situation == "steady" and time_of(observation) >= next_reading:
            load_ratios.append(detector.verdict().readings.load_ratio)
            next_reading = time_of(observation) + READ_EVERY
    false_alarms = [each for each in alarms if each.at <= run.healthy_seconds and is_false(each, observations)]
    catches = [each for each in alarms if each.at > run.healthy_seconds and each.condition in OF_THE_SERVER]
    return Replay(run, view, false_alarms, catches, load_ratios)


def simulate(run, view_names, paths):
    """Simulate a run once, and replay it through each view. Its seed does not depend on which other runs are chosen."""
    traces = {name: traffic.read_trace(path) for name, path in paths.items()}
    run_seed = zlib.crc32(str(run).encode())
    observations = list(scenarios.run(run.server, run.trace, traces, run.load, SITUATIONS[run.situation], run_seed))
    return [replay(run, view, observations) for view in view_names]


def chance_of_as_many(count, expected):
    """This is the upper tail of a Poisson distribution."""
    return 1 - sum(math.exp(-expected) * expected**each / math.factorial(each) for each in range(count))


def chance_of_as_few(count, tries, share):
    """This is the lower tail of a binomial distribution."""
    return sum(math.comb(tries, each) * share**each * (1 - share) ** (tries - each) for each in range(count + 1))


def false_page_checks(view, replays):
    hours = sum(each.run.healthy_seconds for each in replays) / 3600
    counts = Counter(alarm.severity for each in replays for alarm in each.false_alarms)
    pages, warnings = (f"{24 * counts[name] / hours:.2f} ({counts[name]} in all)" for name in ("page", "warning"))
    print(f"False warnings a day ({view}): {warnings}")
    is_met = chance_of_as_many(counts["page"], MOST_FALSE_PAGES_A_DAY * hours / 24) >= BY_CHANCE
    return [
        (f"{view}: healthy hours", f"{hours:.1f}", f">= {LEAST_HEALTHY_HOURS}", hours >= LEAST_HEALTHY_HOURS),
        (f"{view}: false pages a day", pages, f"<= {MOST_FALSE_PAGES_A_DAY}, within chance", is_met),
    ]


def delays_of(runs):
    return [changes[0].at - CHANGE_AT for changes in runs if changes]


def in_words(delays):
    return f"{median(delays):.0f} s" if delays else "never"


def report_faults(view, replays):
    """Print what was caught of each fault, and return the checks against its targets."""
    rows, checks = [], []
    for fault in (name for name, situation in SITUATIONS.items() if not situation.healthy):
        target = TARGETS[fault]
        runs = [each.catches for each in replays if each.run.situation == fault]
        opened = delays_of(runs)
        paged = delays_of([change for change in changes if change.severity == "page"] for changes in runs)
        named = sum(any(change.condition == target.name for change in changes) for changes in runs)
        rows.append((fault, len(runs), len(opened), in_words(opened), len(paged), in_words(paged), named))
        caught, least = len(opened) / len(runs), target.least_caught
        is_met = chance_of_as_few(len(opened), len(runs), least) >= BY_CHANCE
        checks.append((f"{view}: {fault}, caught", f"{caught:.0%}", f">= {least:.0%}, within chance", is_met))
        limits = (("opens", opened, target.longest_median_delay), ("pages", paged, target.longest_median_page))
        for what, delays, limit in limits:
            if limit:
                in_time = bool(delays) and median(delays) <= limit
                checks.append((f"{view}: {fault}, {what} after", in_words(delays), f"<= {limit} s", in_time))
    table((f"Fault ({view})", "Runs", "Caught", "Median delay", "Paged", "Median delay", "Rightly named"), rows)
    return checks


def report_load_ratios(view, replays):
    """Print each steady run's median `load_ratio` beside the run's mean share of capacity."""
    rows = []
    for each in replays:
        if each.run.situation != "steady":
            continue
        known = [ratio for ratio in each.load_ratios if ratio is not None]
        truth = LOADS[each.run.load]
        measured = (f"{median(known):.2f}", f"{median(known) - truth:+.2f}") if known else ("unknown", "unknown")
        rows.append((each.run, truth, *measured, f"{len(known)} of {len(each.load_ratios)}"))
    table((f"Steady run ({view})", "True share", "Median load_ratio", "Error", "Readings known"), rows)


def list_mistakes(replays):
    for each in replays:
        for alarm in each.false_alarms:
            print(f"False {alarm.severity} ({each.view}): {each.run}: at {alarm.at:.0f} s. {alarm.summary}")
        if not SITUATIONS[each.run.situation].healthy and not each.catches:
            print(f"Miss ({each.view}): {each.run}")


def some_of(*declarations, choices, default):
    """Return an option that takes several of the choices, separated by commas."""

    def parse(context, option, text):
        names = dict.fromkeys(text.split(","))
        return [click.Choice(list(choices)).convert(name, option, context) for name in names]

    text = f"Any of {', '.join(choices)}, separated by commas."
    return click.option(*declarations, default=",".join(default), callback=parse, show_default=True, help=text)


@click.command(help=__doc__)
@some_of("--servers", choices=SERVERS, default=HELD_OUT)
@some_of("--views", "view_names", choices=VIEWS, default=("everything", "no_step_timings"))
@some_of("--traces", choices=TRACES, default=TRACES)
@some_of("--loads", choices=LOADS, default=LOADS)
@click.option("--seed", "seeds", default=(0,), multiple=True, help="Seeds the arrivals, noise and stalls. Repeatable.")
@click.option("--mistakes", is_flag=True, help="List the false alarms and the misses.")
def main(servers, view_names, traces, loads, seeds, mistakes):
    # Every trace is needed even for a narrower run, because one situation shifts to another trace's prompts.
    paths = {name: ROOT.parent / "shared" / "traces" / f"{name}.csv.gz" for name in TRACES}
    absent = [str(path) for path in paths.values() if not path.exists()]
    if absent:
        raise click.ClickException(f"these traces, which are not in the repository, are absent: {', '.join(absent)}")
    runs = [Run(*values) for values in itertools.product(servers, traces, loads, SITUATIONS, seeds)]
    print(f"Simulating {len(runs)} runs on {', '.join(servers)}.", flush=True)
    with Pool() as pool:
        results = pool.starmap(simulate, [(run, view_names, paths) for run in runs], chunksize=1)
    checks = []
    for view in view_names:
        replays = [each for result in results for each in result if each.view == view]
        checks += false_page_checks(view, replays)
        checks += report_faults(view, replays)
        report_load_ratios(view, replays)
        if mistakes:
            list_mistakes(replays)
    judge(checks)


if __name__ == "__main__":
    main()
