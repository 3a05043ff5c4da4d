"""Make a click command from the table of settings. The values stay text until `resolve` parses them."""

from collections.abc import Callable
from typing import Any

import click

from collector.config import options
from collector.config.option import Option
from collector.servers import kinds


class _SettingsCommand(click.Command):
    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click would repeat an extra argument, which may be the rest of an unquoted header, with its key."""
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            ctx.fail("There are too many arguments; put quotes around a value that has spaces.")
        return extra


def _flag(option: Option) -> click.Option:
    names = ["-H", option.flag] if option.key == "headers" else [option.flag]
    metavar = "|".join(("auto", *kinds.NAMES)) if option.key == "server" else option.metavar
    form: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
    return click.Option([*names, option.key], help=option.help_with_default, multiple=option.repeatable, **form)


def command_with_settings(function: Callable[..., Any]) -> click.Command:
    """Use this in place of `click.command`. The function's name selects its settings."""
    flags = [_flag(option) for option in options.BY_COMMAND[function.__name__] if option.help]
    parameters = [
        click.Argument(["url"], required=False),
        *flags,
        click.Option(["--config"], metavar="FILE", help="YAML settings. Flags and variables override them."),
        click.Option(["-v", "--verbose"], is_flag=True, help="Log more."),
    ]
    return click.command(cls=_SettingsCommand, params=parameters)(function)
