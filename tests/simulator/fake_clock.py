"""Run the simulator's engine on a fake clock, so that its timings are exact however busy the machine is."""

import asyncio
import selectors
from unittest.mock import patch

from collector.simulator.bodies import NativeParameters
from collector.simulator.dialect import dialect_of
from collector.simulator.engine import Engine
from collector.simulator.faults import InjectedFaults
from collector.simulator.generation import Generation
from collector.simulator.settings import SimulatorSettings
from collector.simulator.timings import TimingLog

FREE = {"prefill_base": 0, "prefill_per_token": 0, "decode_base": 0, "decode_per_request": 0}


class FakeClock(selectors.DefaultSelector):
    """This selector moves its own time forward where a real one would wait."""

    seconds = 1000.0

    def now(self):
        return self.seconds

    def select(self, timeout=None):
        assert timeout is not None, "the engine waits with no timer set, so it would never wake"
        self.seconds += timeout
        return super().select(0)


def true_timings(batches, tokens, faults=None, **costs):
    """Send each batch of prompts once the one before has ended. A cost that is not given is zero."""
    clock = FakeClock()
    log = TimingLog()
    settings = SimulatorSettings(**FREE | costs)
    engine = Engine(settings, dialect_of(settings.tgi_version), InjectedFaults(**faults or {}), log)

    async def generate(prompt):
        parameters = NativeParameters(max_new_tokens=tokens)
        generation = Generation(
            prompt, parameters, route="/generate", stream=False, trace_id=None, network_seconds=0, entered=clock.now()
        )
        await engine.submit(generation)
        await generation.progress.wait()

    async def send_all():
        scheduler = asyncio.create_task(engine.run())
        for prompts in batches:
            await asyncio.gather(*map(generate, prompts))
        scheduler.cancel()

    loop = asyncio.SelectorEventLoop(clock)
    loop.time = clock.now
    with (
        patch("collector.simulator.clock.now", clock.now),
        patch("collector.simulator.engine.now", clock.now),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        runner.run(send_all())
    return list(log.recent)
