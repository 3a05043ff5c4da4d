"""Find the signals and the symptoms, so that a new one is only its own file."""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType

from collector.health import signals, symptoms
from collector.health.learning.learner import Measure, Signal
from collector.health.seen.target import Event, Seen
from collector.health.symptom import Symptom


def _modules_of(package: ModuleType) -> list[ModuleType]:
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(module.name) for module in found]


# Both are in the order of their ranks.
SIGNALS: list[tuple[Signal, Callable[[Event, Seen], Measure | None]]] = sorted(
    ((module.SIGNAL, module.measure) for module in _modules_of(signals)), key=lambda pair: pair[0].rank
)
_modules_of(symptoms)
SYMPTOMS = sorted(Symptom.__subclasses__(), key=lambda symptom: symptom.rank)
CONDITIONS = tuple(symptom.name for symptom in SYMPTOMS)
OUTAGES = frozenset(symptom.name for symptom in SYMPTOMS if symptom.is_outage)
