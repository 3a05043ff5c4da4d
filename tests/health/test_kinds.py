"""A kind of request that hangs, and the tenant that holds the work, from modelled traffic in virtual time."""

import heapq
import math
import random
from typing import NamedTuple

import pytest
from msgspec import structs

from collector.config.objectives import parse_objective
from collector.data.observation import ProbeFinished, UsersOpen
from collector.data.record import Record
from collector.data.request import Request
from collector.data.users import Holder, RequestKind
from collector.health.detector import Detector
from collector.health.objectives import LiveObjectives
from collector.health.pace import Pace
from collector.measure.held_work import HeldWork, OpenWork
from collector.measure.kind_waits import KindsWatch, Waiting
from exporters.web.serving import serving_answer

PACE = Pace(300, 86400)
CHAT = RequestKind("/v1/chat/completions", "base", stream=True)
PLAIN = structs.replace(CHAT, stream=False)
TOKEN = 0.02
FAULT = 200


class Stream(NamedTuple):
    """Requests of one kind, at random times. Each model has its own slots and its own queue."""

    kind: RequestKind = CHAT
    rate: float = 1
    tokens: int = 100
    prompt: int = 200
    start: float = 0
    hangs: tuple[float, float] = (0, 0)
    patience: float = math.inf
    has_limit: bool = True


def requests_of(streams, slots, seed):
    rng, arrivals, free = random.Random(seed), [], {}
    for stream in streams:
        at = stream.start
        while (at := at + rng.expovariate(stream.rate)) < 900:
            arrivals.append((at, stream))
    for at, stream in sorted(arrivals):
        waiting = Waiting(at, stream.kind, stream.prompt, stream.tokens if stream.has_limit else None)
        queue = free.setdefault(stream.kind.model, [0.0] * slots)
        begin = max(at, queue[0])
        if stream.hangs[0] <= at < stream.hangs[1] or begin - at > stream.patience:
            yield waiting, math.inf, at + stream.patience
            continue
        first = begin + stream.prompt * TOKEN / 100
        heapq.heapreplace(queue, end := first + stream.tokens * TOKEN)
        yield waiting, first if stream.kind.stream else end, end


def changes(*streams, slots=64, seed=0):
    watch, detector, found, opened = KindsWatch(), Detector(PACE), [], []
    coming = list(requests_of(streams, slots, seed))[::-1]
    for now in range(900):
        while coming and coming[-1][0].since <= now:
            opened.append(coming.pop())
        for request, first, end in opened:
            if first <= now:
                watch.serve(request.kind, request.since, now)
            if first <= end <= now:
                times = {"duration_seconds": end - request.since, "ttft_seconds": first - request.since}
                times |= {"output_tokens": 50, "tpot_seconds": TOKEN}
                record = Record(started_at=0, mode="stream", outcome="ok", **times)
                watch.learn(request.kind, record, now)
            elif end <= now:
                watch.give_up(request, now)
        opened = [each for each in opened if each[2] > now]
        if now % 5 == 0:
            kinds = watch.report([request for request, first, _ in opened if first > now], now)
            found += detector.observe(UsersOpen("t", now, 0, None, kinds, watch.token_seconds))
            if detector.verdict().serving.fault:  # Every replica may have it, so none is restarted or drained.
                for purpose in ("liveness", "balancer"):
                    assert serving_answer({"t": detector.verdict()}, {"for": purpose}, None)[0] == 200
    return [change for change in found if change.condition == "stalled"]


@pytest.mark.parametrize("patience", [30, math.inf])
@pytest.mark.parametrize(
    ("traits", "name"),
    [
        ({"schema": True}, "with a schema"),
        ({"tools": True}, "with tools"),
        ({"model": "sql-lora"}, "for the model sql-lora"),
        ({"route": "/v1/messages"}, "to /v1/messages"),
        ({"stream": False}, "that do not ask for a stream"),
    ],
)
def test_a_kind_that_hangs_is_named_until_it_is_served_again(traits, name, patience):
    hanging = Stream(structs.replace(CHAT, **traits), 0.2, hangs=(FAULT, 600), patience=patience)
    opened, closed = changes(Stream(), hanging)
    assert opened.summary.startswith(f"Requests {name} have had no token since ")
    assert FAULT + 85 <= opened.at <= FAULT + 130 and opened.severity == "page"
    assert closed.closed and 600 <= closed.at <= 800  # With no counters and no probes, it stands for a while.


def test_kinds_that_hang_together_are_named_by_what_they_share():
    hanging = [Stream(structs.replace(kind, schema=True), 0.1, hangs=(0, 900)) for kind in (CHAT, PLAIN)]
    [opened] = changes(Stream(), Stream(PLAIN), *hanging)
    assert opened.summary.startswith("Requests with a schema have")


TOOLS = structs.replace(CHAT, tools=True)
OTHER = structs.replace(CHAT, model="small")
SOUND = {
    "a queue that grows": [Stream(rate=5), Stream(TOOLS, 0.05), Stream(PLAIN, 0.05)],
    "a queue that some give up on": [Stream(rate=5), Stream(TOOLS, 0.2, patience=30)],
    "long replies": [Stream(), Stream(PLAIN, 0.02, tokens=15_000, start=FAULT)],
    "long replies with no limit": [Stream(), Stream(PLAIN, 0.02, tokens=15_000, start=FAULT, has_limit=False)],
    "long prompts": [Stream(), Stream(TOOLS, 0.03, prompt=700_000, start=FAULT)],
    "one model full of long streams": [Stream(OTHER), Stream(tokens=20_000), Stream(TOOLS, 0.1, start=60)],
    "one model full of long replies": [Stream(OTHER), Stream(PLAIN, tokens=20_000), Stream(TOOLS, 0.1, start=60)],
}


@pytest.mark.parametrize("case", SOUND)
def test_waiting_for_a_turn_or_for_long_work_is_no_stall(case):
    assert changes(*SOUND[case], slots=8) == []


def probed(duration_of_others=1.0, tokens=32, seconds=900):
    detector, found = Detector(PACE), []
    for now in range(100, seconds, 35):
        times = {"duration_seconds": duration_of_others, "tpot_seconds": TOKEN}
        good = Record(started_at=0, mode="stream", outcome="ok", output_tokens=32, **times)
        late = Record(started_at=0, mode="plain", outcome="timeout", duration_seconds=30, asked_output_tokens=tokens)
        found += detector.observe(ProbeFinished("t", now, "default", good))
        found += detector.observe(ProbeFinished("t", now + 31, "default", late))
    return [change.summary for change in found if change.condition == "stalled"]


def test_a_probe_that_always_times_out_is_a_stall_unless_a_queue_or_its_size_explains_it():
    [summary] = probed()
    assert summary.startswith("The non-streaming probe default has timed out 3 times in a row")
    assert probed(duration_of_others=25) == probed(tokens=4000) == []


def holder(requests, running=None):
    work = HeldWork()
    for each in requests:
        work.meet(each.tenant)
    work.add_sample(requests, running, newest_answered=-1)
    return work.holder()


@pytest.mark.parametrize("victims_stream", [True, False])
@pytest.mark.parametrize("batch_streams", [True, False])
def test_the_tenant_in_the_slots_is_named_and_never_the_one_in_the_queue(batch_streams, victims_stream):
    requests = [OpenWork(0, "batch", 500, batch_streams, batch_streams)] * 5
    requests += [OpenWork(1, "alpha", 20, victims_stream, False)] * 60
    assert holder(requests, running=5) == Holder("batch", 1.0)
    assert holder(requests) == (Holder("batch", 1.0) if batch_streams and victims_stream else None)


def test_long_contexts_weigh_more_and_even_shares_name_nobody():
    def running(tenant, count, tokens=0):
        return [OpenWork(0, tenant, tokens, True, True)] * count

    assert holder(running("rag", 2, 29_000) + running("chat", 20)) == Holder("rag", 0.75)
    assert holder(running("a", 10) + running("b", 9)) is None
    assert holder(running(None, 10) + running("b", 1)) is None
    assert holder(running("only", 10)) is None


@pytest.mark.parametrize("small_misses", [True, False])
def test_a_small_tenant_that_misses_an_objective_is_named(small_misses):
    objectives = LiveObjectives([parse_objective("latency.p95<2s")])
    for number in range(1000):
        tenant = "small" if number % 40 == 0 else "large"
        is_late = number % 40 == (0 if small_misses else 1)
        record = Record(started_at=0, mode="plain", outcome="ok", duration_seconds=5 if is_late else 1)
        objectives.add_request(Request("tap", record, tenant=tenant), number / 5)
    objectives.judge(200)
    [status] = objectives.statuses()
    assert status.level == ("warning" if small_misses else "ok")
    assert status.summary.startswith("The tenant small missed it 25 of 25 times (100%).") == small_misses
