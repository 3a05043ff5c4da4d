"""Make a click command from the table of settings. The values stay text until `resolve` parses them."""

from collections.abc import Callable
from typing import Any

import click

from collector.config import options
from collector.config.option import Option
from collector.config.topics import TOPICS
from collector.servers import kinds


class _SettingsCommand(click.Command):
    allow_extra_args = True
    common: list[str]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click would repeat an extra argument, which may be the rest of an unquoted header, with its key."""
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            ctx.fail("There are too many arguments; put quotes around a value that has spaces.")
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each option is listed once: among the common ones, or else under its topic."""
        flags = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = {each.name or "": row for each in flags if (row := each.get_help_record(ctx))}
        for title, keys in {"Common options": self.common, **TOPICS, "Other options": list(rows)}.items():
            if listed := [rows.pop(key) for key in keys if key in rows]:
                with formatter.section(title):
                    formatter.write_dl(listed)


def _flag(option: Option, command: str) -> click.Option:
    names = ["-H", option.flag] if option.key == "headers" else [option.flag]
    metavar = "|".join(("auto", *kinds.NAMES)) if option.key == "server" else option.metavar
    form: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
    if option.is_path:
        form["shell_complete"] = click.Path().shell_complete
    elif "|" in metavar and metavar.islower():
        form["shell_complete"] = click.Choice(metavar.split("|")).shell_complete
    return click.Option([*names, option.key], help=option.help_for(command), multiple=option.repeatable, **form)


def command_with_settings(common: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Use this in place of `click.command`. The function's name selects its settings, and `common` come first."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        name, config_help = function.__name__, "YAML settings. Flags and variables override them."
        parameters = [
            click.Argument(["url"], required=False),
            *(_flag(option, name) for option in options.BY_COMMAND[name] if option.has_flag),
            click.Option(["--config"], metavar="FILE", help=config_help, shell_complete=click.Path().shell_complete),
            click.Option(["-v", "--verbose"], is_flag=True, help="Log more."),
        ]
        command = click.command(cls=_SettingsCommand, params=parameters)(function)
        command.common = common.split()
        return command

    return decorate
