"""Write verdicts as JUnit XML. What is inconclusive is an error there, because a skipped test would show green."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from collector.base.redact import printable
from collector.results.compare import Comparison
from collector.results.summary import Summary
from exporters.formatting import in_unit
from exporters.report import comparison as comparisons

_Problem = Literal["failure", "error"]
_PROBLEMS: dict[str, _Problem] = {
    **dict.fromkeys(("failed", "missed", "regression"), "failure"),
    "inconclusive": "error",
}


class _Case(NamedTuple):
    name: str
    verdict: str
    message: str
    seconds: float = 0.0


def _as_xml(suite_name: str, cases: Iterable[_Case]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=suite_name)
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=suite_name, name=case.name, time=f"{case.seconds:.3f}"
        )
        message = printable(case.message)
        if problem := _PROBLEMS.get(case.verdict):
            ElementTree.SubElement(element, problem, message=message, type=case.verdict).text = message
        else:
            ElementTree.SubElement(element, "system-out").text = message
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(count, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False) + "\n"


def _cases_of_run(summary: Summary) -> Iterator[_Case]:
    """Yield a case for the run and each step with objectives. A search misses on purpose, so its steps get none."""
    for step in summary.steps if not summary.config.get("search") else ():
        if step.slos:
            figures = "; ".join(f"{each.rule} is {in_unit(each.value, each.unit)}" for each in step.slos)
            message = f"{step.reason}. {figures}" if step.reason else figures
            yield _Case(f"objectives at {step.load}", step.verdict, message, step.elapsed_seconds)
    partial = f"The run is partial: {summary.stopped_by or 'it did not finish'}. " if summary.partial else ""
    yield _Case("the whole run", "failed" if summary.partial else summary.verdict, partial + summary.conclusion)


def of_run(summary: Summary) -> str:
    return _as_xml("tokenpulse.bench", _cases_of_run(summary))


def of_comparison(comparison: Comparison) -> str:
    cases = [_Case(f"no regression at {step.load}", step.verdict, " ".join(step.reasons)) for step in comparison.steps]
    whole = " ".join((*comparison.reasons, comparisons.conclusion(comparison)))
    return _as_xml("tokenpulse.compare", [*cases, _Case("the whole comparison", comparison.verdict, whole)])
