"""Servers and expectations that several rule tests share."""

from tests.alerts.promtool import MINUTE, Fires
from tests.alerts.traffic import World

START = 15 * MINUTE  # healthy history comes first
BUSY = World()
IDLE = World(rate=0)
LLAMACPP = World(kind="llamacpp")
SLOW = {"speed": 30}
DROP = Fires("TokenThroughputDrop", after=START, by=START + 3 * MINUTE)
STALL = Fires("GenerationStalled", after=START + MINUTE, by=START + 3 * MINUTE)


def lasting(world, seconds, start=START, **changes):
    """A server on which `changes` hold for a while."""
    return world, [(start, changes), (start + seconds, {key: getattr(world, key) for key in changes})]
