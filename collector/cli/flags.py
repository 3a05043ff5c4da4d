"""Turn rows of the option table into click options. The values stay text until `resolve` parses them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from collector.config.options import Option

Command = TypeVar("Command", bound=Callable[..., Any])


def with_options(options: Iterable[Option]) -> Callable[[Command], Command]:
    decorators = [click.argument("url", required=False)]
    for option in options:
        if option.help:
            names = ["-H", option.flag] if option.key == "headers" else [option.flag]
            form: dict[str, Any] = {"metavar": option.metavar} if option.metavar else {"is_flag": True}
            decorators.append(click.option(*names, option.key, help=option.help, multiple=option.repeatable, **form))
    decorators.append(
        click.option("--config", metavar="FILE", help="YAML settings. Flags and variables override them.")
    )
    decorators.append(click.option("-v", "--verbose", is_flag=True, help="Log more."))

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate
