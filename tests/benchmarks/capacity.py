"""Search for the capacity of many modelled servers, in virtual time, and hold each answer against the truth.

The truth comes from a bisection on runs of 30,000 requests, which uses none of the product's code.
"""

import math
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import click
import numpy as np

from collector.config.options import default
from tests.support.virtual_load import Model, Server, load_test

KINDS = ("plain",) * 4 + ("shedding", "cold", "noisy", "noisy", "unlimited", "dying")
HIGHEST = {"concurrency": 512, "rate": 200}
TRUTH_REQUESTS = 30_000
TOLERANCE = 0.1


class Case(NamedTuple):
    kind: str
    server: Server
    loop: str
    rules: dict  # This maps a metric and its statistic, such as ("ttft", 90), to a limit in seconds.
    duration: float


def draw(seed):
    rng = np.random.default_rng([seed, 1])
    kind = KINDS[seed % len(KINDS)]
    slots, base = round(2 ** rng.uniform(1, 7)), rng.uniform(0.008, 0.04)
    server = Server(
        slots=slots,
        prefill=rng.uniform(0.02, 0.2),
        base=base,
        each=base / slots * rng.choice([0, 0.5, 2]),
        tokens=round(2 ** rng.uniform(4.5, 8)),
        spread=rng.choice([0, 0.3, 0.7]),
    )
    full_pace = base + server.each * slots
    latency = server.prefill + server.tokens * full_pace
    loop = rng.choice(["concurrency", "rate"])
    choices = [
        {("ttft", 90): server.prefill + latency * rng.uniform(0.2, 1)},
        {("ttft", 99): server.prefill + latency * rng.uniform(0.5, 2) + (kind == "noisy")},
        {("latency", 50): latency * rng.uniform(1.3, 2.5)},
        {("latency", None): latency * rng.uniform(1.3, 2.5), ("tpot", 90): 2 * full_pace},
    ]
    if loop == "rate":
        choices.append({("tpot", 90): 2 * full_pace})  # Only the backlog limits this one.
    rules = choices[rng.integers(len(choices))]
    changes = {
        "shedding": {"queue": slots if loop == "rate" else math.inf},
        "cold": {"cold_for": rng.uniform(2, 30)},
        "noisy": {"stall_every": rng.uniform(20, 120)},
        "unlimited": {"slots": math.inf, "each": 0},
        "dying": {"dies_at": rng.uniform(10, 150), "hangs": rng.random() < 0.5},
    }
    if kind == "unlimited":
        rules = {("ttft", 90): 2 * server.prefill}
    return Case(kind, replace(server, **changes.get(kind, {})), str(loop), rules, rng.choice([5.0, 10.0, 30.0]))


def truly_carries(case, level):
    model = Model(replace(case.server, cold_for=0), seed=1)
    if case.loop == "rate":
        dues = np.random.default_rng(2).exponential(1 / level, TRUTH_REQUESTS).cumsum()
        sent, first_token, end, tokens = model.serve(dues)
    else:
        sent, first_token, end, tokens = model.serve([0.0] * level, 1e8, TRUTH_REQUESTS)
    settled = sent > np.quantile(sent, 0.1)
    answered = settled & ~np.isnan(first_token)
    keeps_up = case.loop != "rate" or np.median((end - sent)[-100:]) < 0.01 * sent.max() + np.median(end - sent)
    values = {"ttft": first_token - sent, "latency": end - sent, "tpot": (end - first_token) / (tokens - 1)}
    figures = {
        (metric, percent): np.percentile(values[metric][answered], percent)
        if percent
        else values[metric][answered].mean()
        for metric, percent in case.rules
    }
    return keeps_up and answered.sum() > 0.99 * settled.sum() and all(figures[r] < case.rules[r] for r in figures)


def true_capacity(case):
    whole = case.loop == "concurrency"
    low, high = (1, HIGHEST[case.loop]) if whole else (0.02, HIGHEST[case.loop])
    if case.kind == "unlimited" or truly_carries(case, high):
        return high
    while high - low > (1 if whole else 0.01 * low):
        middle = max(round(math.sqrt(low * high)), low + 1) if whole else math.sqrt(low * high)
        low, high = (middle, high) if truly_carries(case, middle) else (low, middle)
    return low


def search(case, seed):
    slo = [
        f"{metric}.{f'p{percent}' if percent else 'mean'}<{limit:.4f}s"
        for (metric, percent), limit in case.rules.items()
    ]
    start = {"rate": (1.0,)} if case.loop == "rate" else {}
    settings = {"search": True, "search_max": HIGHEST[case.loop], "duration": case.duration, **start}
    settings["search_for"] = default("search_for")
    return load_test(case.server, *slo, "errors<1%", seed=seed, **settings)


def grade(case, run, truth):
    """An answer is wrong if the truth lies outside the range that it gives, by more than the tolerance."""
    conclusion = run.conclusion
    if lowest := conclusion.unconfirmed_capacity:
        holds = lowest / (1 + TOLERANCE) <= truth <= (conclusion.first_missed or math.inf) * (1 + TOLERANCE)
        return "unconfirmed" if holds else "unconfirmed and off"
    if conclusion.verdict == "inconclusive":
        return "inconclusive"
    if run.seconds > case.server.dies_at and conclusion.verdict == "passed" and not run.steps[-1].requests.ok:
        return "wrong"
    lowest, highest = conclusion.capacity or 0, conclusion.first_missed or math.inf
    if conclusion.verdict == "failed" and highest == math.inf:  # No request succeeded.
        return "inconclusive"
    if not lowest / (1 + TOLERANCE) <= truth <= highest * (1 + TOLERANCE):
        return "wrong"
    return "found" if abs(lowest / truth - 1) <= TOLERANCE else "rough"


def trial(seed):
    case = draw(seed)
    run, truth = search(case, seed), true_capacity(case)
    kind = "died" if run.seconds > case.server.dies_at else case.kind.replace("dying", "plain")
    line = f"{seed} {case.kind} {case.loop} {list(case.rules)}: truth {truth:.4g}; {run.conclusion.text}"
    return kind, case.loop, grade(case, run, truth), run.seconds, len(run.steps), line


@click.command()
@click.option("--servers", default=200)
@click.option("--first-seed", default=20_000, help="Seeds below this were used to choose the search's constants.")
def main(servers, first_seed):
    grades, costs = defaultdict(Counter), defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for kind, loop, result, seconds, steps, line in pool.map(trial, range(first_seed, first_seed + servers)):
            grades[kind][result] += 1
            if kind != "died":
                costs[loop].append((seconds / 60, steps))
                grades["all that lived"][result] += 1
            if result != "found" and (kind, result) != ("died", "inconclusive"):
                print(f"{result}: {line}")
    for kind, counts in sorted(grades.items()):
        print(f"{kind}: {counts.total()} servers; " + ", ".join(f"{n} {result}" for result, n in counts.most_common()))
    for loop, cost in costs.items():
        (minutes, steps), (long, _) = np.percentile(cost, [50, 90], axis=0)
        print(f"{loop}: a median of {steps:.0f} steps and {minutes:.0f} minutes of load; {long:.0f} minutes at P90")
        print(f"{loop}: the longest took {max(each for each, _ in cost):.1f} minutes")


if __name__ == "__main__":
    main()
