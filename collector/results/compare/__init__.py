"""Compare two stored runs. `runs.py` pairs their steps by load and reaches the verdict.

A pass means that every loss was ruled out, at every load of the first run. A loss that is shown is a regression.
Anything else is inconclusive: noise, a step that is too short or unsound, or a second run that had an easier time.
"""

from collector.results.compare.outcome import Comparison, Difference, StepComparison
from collector.results.compare.runs import compare_runs

__all__ = ["Comparison", "Difference", "StepComparison", "compare_runs"]
