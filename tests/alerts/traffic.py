"""A small model of a batching server and its sidecar, which yields the series that Prometheus would store.

It exports only the metrics that every sidecar has, so the rules cannot lean on any other.
"""

import heapq
import itertools
import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field, replace

TICK = 5  # the sidecar's scrape interval
PROBE_TOKENS = 32
DEADLINE = 30
OUTCOMES = ("ok", "timeout", "unreachable", "server_error", "overloaded", "unauthorized", "cancelled")


@dataclass(frozen=True)
class World:
    """What holds at one moment. A scenario is a world and a list of (second, changes)."""

    kind: str = "tgi"  # tgi, llamacpp, triton, or hosted, which has no metrics
    speed: float = 50  # tokens/s of a stream that runs alone
    knee: float = 40  # how many more streams halve that
    slots: int = 64
    rate: float = 1  # users' requests a second
    tokens: int = 200
    poisson: bool = False  # random arrivals and lengths
    jitter: float = 0  # the server's speed strays by up to this share, anew every tick
    probes: tuple = (("default", 10),)  # names and intervals
    probe_slowdown: dict = field(default_factory=dict)  # by name
    outliers: float = 0  # share of streamed probes that are ten times slower
    outside: float = 0.003
    failure: str = ""  # the outcome of failing probes; unreachable means that the server is down
    failure_share: float = 1
    metrics: bool = True
    sidecar: bool = True
    listed: bool = True  # whether service discovery still gives the sidecar
    model: str = "llama"
    version: str = "3.3"


@dataclass(eq=False)
class Request:
    arrived: float
    tokens: float
    probe: str = ""
    mode: str = ""
    started: float = 0


class Model:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.now = self.work = 0.0  # all running requests advance together: `work` is tokens given to each
        self.order = itertools.count()
        self.timers, self.running, self.waiting = [], [], deque()
        self.server, self.ours, self.mirror = Counter(), Counter(), {}
        self.in_flight, self.round_began = {}, {}
        self.wobble, self.running_seconds, self.withheld, self.answered = 1.0, 0.0, 0, False
        self.next_arrival = self.random.random()
        self.demand = 0.0  # arrivals due so far
        for name, interval in world.probes:
            self.at(self.random.uniform(0, interval), self.send, name, "stream")

    def at(self, when, action, *arguments):
        heapq.heappush(self.timers, (when, next(self.order), action, arguments))

    def run_until(self, end):
        while self.now < end:
            world, batch = self.world, len(self.running)
            speed = world.speed * self.wobble / (1 + max(batch - 1, 0) / world.knee)
            finish = self.now + (self.running[0][0] - self.work) / speed if batch and speed else math.inf
            arrival = self.now + (self.next_arrival - self.demand) / world.rate if world.rate else math.inf
            timer = self.timers[0][0] if self.timers else math.inf
            then = min(finish, arrival, timer, end)
            self.work += speed * (then - self.now)
            self.server["live"] += batch * speed * (then - self.now)
            self.demand += world.rate * (then - self.now)
            self.now = then
            if then == finish:
                self.finish(heapq.heappop(self.running)[2])
            elif then == arrival:
                self.arrive()
            elif then == timer:
                _, _, action, arguments = heapq.heappop(self.timers)
                action(*arguments)
            while self.waiting and len(self.running) < world.slots:
                request = self.waiting.popleft()
                request.started = self.now
                heapq.heappush(self.running, (self.work + request.tokens, next(self.order), request))

    def arrive(self):
        world = self.world
        self.next_arrival += self.random.expovariate(1) if world.poisson else 1
        if world.failure != "unreachable":
            length = self.random.expovariate(1) if world.poisson else 1
            self.waiting.append(Request(self.now, world.tokens * length))

    def send(self, name, mode):
        if mode == "stream":
            self.round_began[name] = self.now
        request = self.in_flight[name] = Request(self.now, PROBE_TOKENS, name, mode)
        if not self.world.sidecar:
            self.settle(request, "cancelled")
        elif self.world.failure and self.random.random() < self.world.failure_share:
            self.settle(request, self.world.failure)
        else:
            self.waiting.append(request)
            self.at(self.now + DEADLINE, self.give_up, request, "timeout")

    def give_up(self, request, outcome):
        if self.in_flight.get(request.probe) is request:
            self.running = sorted(entry for entry in self.running if entry[2] is not request)
            self.waiting = deque(other for other in self.waiting if other is not request)
            self.settle(request, outcome)

    def settle(self, request, outcome):
        name = request.probe
        del self.in_flight[name]
        self.ours["requests_total", name, request.mode, outcome] += 1
        if request.mode == "stream":
            self.at(self.now, self.send, name, "plain")
        else:
            due = self.round_began[name] + dict(self.world.probes)[name]
            self.at(max(due, self.now), self.send, name, "stream")

    def finish(self, request):
        queued = request.started - request.arrived
        self.server.update(finished=request.tokens, ok=1, queued=queued)
        if not request.probe:
            return
        world, key = self.world, (request.probe, request.mode)
        if world.kind != "triton":
            self.ours["output_tokens_total", *key] += PROBE_TOKENS
        if request.mode == "stream" and world.kind != "triton":
            tpot = (self.now - request.started) / PROBE_TOKENS * world.probe_slowdown.get(request.probe, 1)
            tpot *= 10 if self.random.random() < world.outliers else 1
            self.ours["time_per_output_token_seconds_sum", *key] += tpot
            self.ours["time_per_output_token_seconds_count", *key] += 1
        if request.mode == "plain" and world.kind == "tgi":
            for phase, seconds in (("queue", queued), ("outside", world.outside)):
                self.ours["request_phase_seconds_sum", *key, phase] += seconds
                self.ours["request_phase_seconds_count", *key, phase] += 1
        self.settle(request, "ok")

    def change(self, changes):
        before, self.world = self.world, replace(self.world, **changes)
        if self.world.failure == "unreachable" and before.failure != "unreachable":
            for request in list(self.in_flight.values()):
                self.give_up(request, "unreachable")
            self.running, self.waiting, self.server, self.withheld = [], deque(), Counter(), 3
        if self.world.sidecar and not before.sidecar:
            self.ours, self.running_seconds, self.answered = Counter(), 0.0, False

    def tick(self):
        """The sidecar's scrape of the server."""
        world, server = self.world, self.server
        self.wobble = 1 + self.random.uniform(-world.jitter, world.jitter)
        self.answered |= world.failure != "unreachable"
        readable = world.metrics and world.failure != "unreachable"
        self.mirror = {} if world.kind == "hosted" else {"server_scrape_success": int(readable)}
        if not readable or world.kind == "hosted":
            return
        self.running_seconds += len(self.running) * TICK
        counters = {}
        self.mirror["server_requests_waiting"] = len(self.waiting)
        if world.kind != "triton":
            self.mirror["server_requests_running"] = len(self.running)
            self.mirror["server_running_seconds_total"] = self.running_seconds
            self.mirror["server_output_tokens_live"] = int(world.kind == "tgi")
            counters["server_output_tokens_total"] = int(server["live" if world.kind == "tgi" else "finished"])
        if world.kind != "llamacpp":
            counters['server_requests_total,outcome="ok"'] = counters["server_queue_seconds_count"] = server["ok"]
            counters["server_queue_seconds_sum"] = server["queued"]
        if self.withheld:
            self.withheld -= 1
        else:
            self.mirror.update(counters)

    def exposition(self):
        """Values by `name,label="value",...`."""
        page = dict(self.mirror)
        if self.answered:
            world = self.world
            page[f'target_info,server="{world.kind}",model="{world.model}",version="{world.version}"'] = 1
        for (probe, _), mode, outcome in itertools.product(self.world.probes, ("stream", "plain"), OUTCOMES):
            self.ours["requests_total", probe, mode, outcome] += 0
        for (name, probe, mode, *rest), value in self.ours.items():
            labels = f'{name},probe="{probe}",mode="{mode}"' + (',step="0"' if probe == "bench" else "")
            if name == "requests_total":
                labels += f',outcome="{rest[0]}"'
            elif rest:
                labels += f',phase="{rest[0]}",source="headers"'
            page[labels] = value
        return page


def scrapes(world, changes, seconds, interval, seed):
    """One page for each of Prometheus's scrapes. It has `up`, unless the sidecar has left service discovery."""
    model = Model(world, seed)
    for when, change in changes:
        model.at(when, model.change, change)
    pages = []
    for now in range(0, seconds + 1, TICK):
        model.run_until(now)
        model.tick()
        if now % interval == 0:
            page = {**model.exposition(), "up": 1} if model.world.sidecar else {"up": 0}
            pages.append(page if model.world.listed else {})
    return pages
