"""Hold plans for slow servers against the truth, in virtual time. A step then has few requests for its percentile."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from tests.benchmarks.reporting import judge
from tests.support import slow_replicas

WRONG = "passed, with too few replicas"


def outcome(search_for, seed):
    case = slow_replicas.case(seed)
    conclusion = slow_replicas.planned(case, search_for).conclusion
    if conclusion.plan:
        is_low = slow_replicas.is_too_low(case, conclusion.plan)
        return f"{conclusion.verdict}, with {'too few' if is_low else 'enough'} replicas"
    can_be_met = slow_replicas.suffices(case, len(case.times))
    return f"{conclusion.verdict}, with no plan, and {'some' if can_be_met else 'no'} count would do"


@click.command(help=__doc__)
@click.option("--servers", default=300)
@click.option("--seed", default=2000, help="Seeds under 2000 were tuned on.")
def main(servers, seed):
    checks = []
    with ProcessPoolExecutor() as pool:
        for minutes in (30, 120):
            counts = Counter(pool.map(partial(outcome, 60 * minutes), range(seed, seed + servers)))
            for what, count in sorted(counts.items()):
                print(f"In {minutes} minutes, {count} were {what}.")
            passed = sum(count for what, count in counts.items() if what.startswith("passed"))
            is_met = passed > 0 and counts[WRONG] <= 0.05 * passed
            checks.append((f"{minutes} minutes: {WRONG}", f"{counts[WRONG]} of {passed}", "5% or fewer", is_met))
    judge(checks)


if __name__ == "__main__":
    main()
