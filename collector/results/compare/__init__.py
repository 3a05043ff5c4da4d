"""Compare two stored runs. `runs.py` pairs their steps and reaches the verdict."""

from collector.results.compare.outcome import Comparison, Difference, StepComparison
from collector.results.compare.runs import compare_runs

__all__ = ["Comparison", "Difference", "StepComparison", "compare_runs"]
