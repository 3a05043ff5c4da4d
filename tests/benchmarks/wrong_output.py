"""Judge a real model's replies to probes: 2,000 sound ones, and then damaged ones after sound ones.

Usage: python -m tests.benchmarks.wrong_output FOLDER [PROBES]
The replies stay in the folder, so another run only judges them again.
"""

import sys
from pathlib import Path
from statistics import median

from tests.benchmarks.replies import replies
from tests.health.replying import probed

_DAMAGE = {
    "RoPE base 1,000 for 100,000": {"rope_base": 1000},
    "RoPE base 30": {"rope_base": 30},
    "noise of 25% in the weights": {"noise": 0.25},
    "noise of 10%": {"noise": 0.1},
}
_DAMAGED_REPLIES = 16  # These are 80 s of probes.
_SOUND_BEFORE = 100


def _texts(path, count, **damage):
    return [text for outcome, _, text in replies(path, count, **damage) if outcome == "ok"]


def _spread(checks):
    scores = sorted(check.familiarity for check in checks if check.familiarity is not None)
    flagged = sum(bool(check.flaw or check.is_garbled) for check in checks)
    spread = f", familiarity {scores[0]:.2f} to {scores[-1]:.2f}, median {median(scores):.2f}" if scores else ""
    return f"{flagged} of {len(checks)} flagged{spread}"


def main(folder, count=2000):
    folder.mkdir(exist_ok=True)
    sound = _texts(folder / "sound.jsonl", count)
    for seconds in (5, 300):
        run = probed(sound, seconds)
        print(f"sound, every {seconds} s: {len(run.changes)} changes, {_spread(run.checks)}")
    for name, damage in _DAMAGE.items():
        damaged = _texts(folder / "{}-{}.jsonl".format(*next(iter(damage.items()))), _DAMAGED_REPLIES, **damage)
        starts = range(0, len(sound) - _SOUND_BEFORE + 1, _SOUND_BEFORE)
        runs = [probed(sound[start : start + _SOUND_BEFORE] + damaged) for start in starts]
        paged = sum("page" in run.severities for run in runs)
        print(f"{name}: paged in {paged} of {len(runs)}, {_spread(runs[0].checks[_SOUND_BEFORE:])}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
