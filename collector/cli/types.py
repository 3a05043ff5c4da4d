"""Click types for the commands that take no config file."""

from collections.abc import Callable
from typing import Any

import click

from collector.config import values


class Parsed(click.ParamType):  # type: ignore[type-arg]  # older click cannot be subscripted
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, tuple):
            return value
        try:
            return self._parse(str(value))
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


DURATION = Parsed("duration", values.duration)
LISTEN = Parsed("host:port", values.listen)
PAST_TIME = Parsed("time", values.past_moment)
RATIO = Parsed("share", values.ratio)
