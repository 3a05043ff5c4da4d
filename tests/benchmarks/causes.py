"""How often each cause is named rightly, wrongly or not at all, on modelled servers under real traces."""

import itertools
from collections import Counter
from multiprocessing import Pool

import click

from tests.benchmarks.detector import HELD_OUT, TRACES, some_of
from tests.health.watch import watch
from tests.modelled import gpu, incidents, traffic
from tests.modelled.hardware import SERVERS
from tests.modelled.incidents import FAULT_AT, INCIDENTS
from tests.support.programs import ROOT

LOADS = (0.25, 0.5)
_MOST_WRONG = 0.02
_OUTCOMES = ("right", "wrong", "none")


def causes_shown(seen, after=0):
    """Return every cause that was ever shown, with its sentence, for each condition that opened after a time."""
    shown = {}
    for _, verdict in seen.history:
        for name, condition in verdict.conditions.items():
            if condition.holds and seen.opened_at(name) > after:
                shown.setdefault(name, {})[condition.cause] = condition.summary
    return shown


def simulate(name, server, path, load, seed):
    observations = incidents.run(SERVERS[server], traffic.read_trace(path), load, INCIDENTS[name], seed)
    return causes_shown(watch(observations), FAULT_AT)


def outcome_of(shown, right):
    """A wrong cause counts even if it was shown for a moment."""
    named = shown.keys() - {None}
    return "wrong" if named - set(right) else "right" if named else "none"


def report_recordings():
    named = Counter()
    for run, label in gpu.labels().items():
        for condition, shown in causes_shown(watch(gpu.recorded(run))).items():
            named[label, condition, " then ".join(filter(None, shown)) or "none"] += 1
    print("\nOn the recordings of real GPUs, whose causes are not known:")
    for (label, condition, cause), count in sorted(named.items()):
        print(f"{count:3} {label:8} {condition:17} {cause}")


@click.command(help=__doc__)
@some_of("--servers", choices=SERVERS, default=(*HELD_OUT, "measured-kernels"))
@some_of("--traces", choices=TRACES, default=TRACES)
@click.option("--seed", default=0, help="Seed for the arrivals and the servers' noise.")
@click.option("--mistakes", is_flag=True, help="List the incidents whose cause was wrong or was not named.")
def main(servers, traces, seed, mistakes):
    paths = [ROOT.parent / "shared" / "traces" / f"{name}.csv.gz" for name in traces]
    if absent := [str(path) for path in paths if not path.exists()]:
        raise click.ClickException(f"these traces, which are not in the repository, are absent: {', '.join(absent)}")
    runs = [
        (name, server, path, load, 1000 * seed + 2 * index)
        for index, (server, path, name, load) in enumerate(itertools.product(servers, paths, INCIDENTS, LOADS))
        if SERVERS[server].kind == "vllm" or not INCIDENTS[name].needs_vllm
    ]
    print(f"Simulating {len(runs)} runs on {', '.join(servers)} with seed {seed}.", flush=True)
    with Pool() as pool:
        results = pool.starmap(simulate, runs, chunksize=len(INCIDENTS))
    counts = {name: Counter() for name in INCIDENTS}
    for (name, server, path, load, _), result in zip(runs, results, strict=True):
        right = INCIDENTS[name].causes
        counts[name].update(runs=1, told=bool(result))
        for condition, shown in result.items():
            outcome = outcome_of(shown, right)
            counts[name][outcome] += 1
            if mistakes and (outcome == "wrong" or (outcome == "none" and right)):
                print(f"{outcome}: {name}, {server}, {path.name}, {load}: {condition} {shown}")
    counts["All"] = total = sum(counts.values(), Counter())
    print("| What happens | Cause | Runs | Told | Right | Wrong | Unnamed |\n|---|---|---|---|---|---|---|")
    for name, count in counts.items():
        cause = ", ".join(f"`{each}`" for each in INCIDENTS[name].causes) or "None" if name in INCIDENTS else ""
        print(f"| {name} | {cause} | {' | '.join(str(count[each]) for each in ('runs', 'told', *_OUTCOMES))} |")
    report_recordings()
    wrong = total["wrong"] / sum(total[each] for each in _OUTCOMES)
    print(f"\n{wrong:.1%} of the conditions that opened had a wrong cause. The target is {_MOST_WRONG:.0%} at most.")
    raise SystemExit(wrong > _MOST_WRONG)


if __name__ == "__main__":
    main()
