"""Traffic comes in waves. Each has a mix of scenarios with a reload in its middle, and ends with a server restart."""

import asyncio
import json
import signal
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from random import Random

import uvloop

from tests.benchmarks.rough import scenarios
from tests.benchmarks.rough.ends import End, Exchange, Server
from tests.benchmarks.rough.scenarios import GUEST, MIX
from tests.benchmarks.tapped import tapped
from tests.support.sidecar import Metrics, get

WAVE_REQUESTS = 1000
USERS = 32
MAX_TENANTS = 48  # Every scenario needs a label of its own.
GROUP = 8  # This many requests meet each reload, and each stage of a restart.
PATIENCE_SECONDS = 30
COUNTERS = ("user_requests_total", "user_input_tokens_total", "user_output_tokens_total")
UNKNOWABLE = ("user_output_tokens_total", "hang_up_while_stalled", None)  # It depends on the size of sockets' buffers.


class Traffic:
    """A request's tenant is the name of its scenario, so two wrong outcomes cannot cancel out in the totals."""

    def __init__(self, server, config, sidecar, tap_port, run):
        self.server, self.config, self.sidecar, self.tap_port, self._run = server, config, sidecar, tap_port, run
        self.random = Random(0)
        self.expected = Counter()
        self.played = Counter()
        self.stalled_bytes = []
        self.reloads = self.restarts = 0

    def wave(self):
        """Raise if a byte changes, or if any counter is wrong afterwards."""
        self._run(self._wave())
        assert not self.server.strays, f"the server got requests twice, or after a refusal: {self.server.strays}"
        self._run(asyncio.to_thread(self._check_counters))

    def counted(self):
        """Return the sidecar's counters, with the keys of `expected`."""
        metrics, found = self._metrics(), Counter()
        for name in COUNTERS:
            for sample in metrics.find(name):
                found[name, pooled(sample.labels["tenant"]), sample.labels.get("outcome")] += int(sample.value)
        return found

    def _differences(self):
        counted = self.counted()
        keys = sorted((self.expected.keys() | counted.keys()) - {UNKNOWABLE}, key=str)
        return {key: (self.expected[key], counted[key]) for key in keys if self.expected[key] != counted[key]}

    def _metrics(self):
        """Histograms are most of the text, and parsing them would take most of the run."""
        lines = get(f"{self.sidecar.url}/metrics").splitlines()
        return Metrics("\n".join(line for line in lines if "_bucket{" not in line and not line.startswith("#")))

    def _check_counters(self):
        """The sidecar counts a request a little after its end."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while differences := self._differences():
            assert time.monotonic() < deadline, f"these counters are wrong, as (true, counted): {differences}"
            time.sleep(0.1)

    async def _connect(self):
        return End(*await asyncio.open_connection("127.0.0.1", self.tap_port))

    async def _play(self, name, play, outcome, user):
        exchange = Exchange(self.server, user, name, self.random)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await play(exchange)
        except Exception as error:
            error.add_note(f"This was request {exchange.number}, in the scenario {name}.")
            raise
        finally:
            exchange.finish()
        self.played[name] += 1
        tenant = pooled(exchange.tenant)
        if outcome:
            self.expected["user_requests_total", tenant, outcome] += 1
        self.expected["user_input_tokens_total", tenant, None] += exchange.input_tokens
        self.expected["user_output_tokens_total", tenant, None] += exchange.output_tokens
        if exchange.stalled_bytes:
            self.stalled_bytes.append(exchange.stalled_bytes)

    async def _user(self, names):
        """A user keeps its connection for as long as it can. Return the last one."""
        user = await self._connect()
        for name in names:
            if not user.is_open:
                user.close()
                user = await self._connect()
            await self._play(name, MIX[name].play, MIX[name].outcome, user)
        return user

    async def _group(self, play, outcome, **arguments):
        async def one():
            user = await self._connect()
            await self._play(play.__name__, partial(play, **arguments), outcome, user)
            user.close()

        await asyncio.gather(*(one() for _ in range(GROUP)))

    async def _reload(self):
        """Every other reload changes a setting, which makes the sidecar rebuild its watcher."""
        self.reloads += 1
        write_config(self.config, self.server, scrape_seconds=5 + self.reloads // 2 % 2)
        self.sidecar.process.send_signal(signal.SIGHUP)
        while self.sidecar.log.count("config reloaded") < self.reloads:
            await asyncio.sleep(0.02)

    async def _die(self):
        self.restarts += 1
        self.server.stop()

    def _choose_scenarios(self, count):
        once = list(MIX)
        names = once + self.random.choices(once, [MIX[name].weight for name in once], k=count - len(once))
        self.random.shuffle(names)
        return names

    async def _claim_labels(self):
        """A tenant that has never succeeded may lose its label, so each scenario's name starts with a success."""
        user = await self._connect()
        names = [*MIX, *(play.__name__ for play in scenarios.STAGED)]
        for name in names:
            await self._play(name, scenarios.stream, "ok", user)
        user.close()
        return len(names)

    async def _wave(self):
        claims = 0 if self.played else await self._claim_labels()
        turns = iter(self._choose_scenarios(WAVE_REQUESTS - claims - len(scenarios.STAGED) * GROUP))
        reloading = self._group(scenarios.stream_across_reload, "ok", reload=once_all_wait(GROUP, self._reload))
        _, *idle = await asyncio.gather(reloading, *(self._user(turns) for _ in range(USERS)))

        death = once_all_wait(2 * GROUP, self._die)
        await asyncio.gather(
            self._group(scenarios.stream_at_death, "truncated", death=death),
            self._group(scenarios.waiting_at_death, "unreachable", death=death),
        )
        await self._group(scenarios.server_is_down, "unreachable")
        await self.server.start()
        for user in idle:
            user.close()


def pooled(tenant):
    """A few guests get labels of their own, and the rest become `other`."""
    return GUEST if tenant == "other" or tenant.startswith(GUEST) else tenant


def once_all_wait(count, action):
    """Return a function that holds its callers until there are `count` of them and `action` has run."""
    barrier = asyncio.Barrier(count)

    async def wait():
        if await barrier.wait() == 0:
            await action()
        await barrier.wait()

    return wait


def write_config(path, server, scrape_seconds):
    url = f"http://127.0.0.1:{server.port}"
    path.write_text(json.dumps({"url": url, "scrape_interval": f"{scrape_seconds}s", "max_tenants": MAX_TENANTS}))


@contextmanager
def traffic(folder):
    """Start the server and a sidecar with a tap in front of it."""
    server, config = Server(), folder / "config.json"
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(server.start())
        write_config(config, server, scrape_seconds=5)
        with tapped(folder, "--config", config) as (sidecar, tap_port):
            # The server answers only while the loop runs, and the sidecar has to detect it.
            runner.run(asyncio.to_thread(sidecar.until, lambda metrics: metrics("target_info")))
            yield Traffic(server, config, sidecar, tap_port, runner.run)
        server.stop()
