"""A state is a value in words. A query returns the state's number, and the panel maps that to a text and a colour."""

from collections.abc import Sequence
from typing import NamedTuple

from grafana.promql import with_label


class State(NamedTuple):
    text: str
    colour: str
    when: str  # This query returns a series wherever the state holds.


def numbered(states: Sequence[State]) -> list[tuple[int, State]]:
    """The first state is the worst, and gets the lowest number. All are negative, so none looks like a measurement."""
    return list(enumerate(states, -len(states)))


def first_of(states: Sequence[State], by: str = "") -> str:
    """Return a query for the number of the first state that holds, in each group of series."""
    return " or ".join(f"group by ({by}) ({state.when}) * {number}" for number, state in numbered(states))


def each_of(states: Sequence[State]) -> str:
    """Return a query with one series for each state that holds."""
    each = [with_label(f"group({state.when}) * {number}", "state", state.text) for number, state in numbered(states)]
    return " or ".join(each)
