"""One row of the table of settings."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from collector.config import values
from collector.config.origins import flag_of


@dataclass(frozen=True)
class Option:
    """A setting, which is at once a flag, a `TOKENPULSE_*` variable and a config key."""

    key: str
    parse: Callable[[str], Any]
    metavar: str  # A switch, which takes no value on the command line, has none.
    help: str
    _: KW_ONLY
    default: str | None = None  # A default is written as a user would write it, and goes through `parse`.
    command_defaults: Mapping[str, str] = field(default_factory=dict)
    if_unset: str = ""  # The help shows these words where no value can describe the default.
    has_flag: bool = True
    repeatable: bool = False
    comma_separated: bool = False
    is_path: bool = False  # In a config file, a path is relative to the file's folder.

    @property
    def flag(self) -> str:
        return flag_of(self.key)

    @property
    def variable(self) -> str:
        return "TOKENPULSE_" + self.flag.removeprefix("--").replace("-", "_").upper()

    @property
    def described_default(self) -> str:
        by_command = [f"{command} {text}" for command, text in self.command_defaults.items()]
        return "; ".join(part for part in (self.default, *by_command, self.if_unset) if part)

    def help_for(self, command: str) -> str:
        shown = "; ".join(filter(None, (self.command_defaults.get(command, self.default), self.if_unset)))
        return f"{self.help} [{shown}]" if shown else self.help

    def default_for(self, command: str | None = None) -> Any:
        text = self.command_defaults.get(command or "", self.default)
        return None if text is None else self.parse(text)


def text_option(key: str, metavar: str, help: str, **details: Any) -> Option:
    return Option(key, values.nonempty, metavar, help, **details)


def file_option(key: str, help: str, **details: Any) -> Option:
    return Option(key, values.nonempty, "FILE", help, is_path=True, **details)


def switch_option(key: str, help: str) -> Option:
    return Option(key, values.switch, "", help)


def choice_option(key: str, choices: str, help: str, **details: Any) -> Option:
    """`choices` are separated by bars. The first is the default."""
    names = choices.split("|")
    return Option(key, values.choice(*names), choices, help, default=names[0], **details)
