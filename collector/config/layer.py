"""The settings that one source gives, and how several sources combine."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from collector.config import options
from collector.config.origins import Origin, Origins

T = TypeVar("T")


class Setting(NamedTuple):
    value: Any
    origin: Origin
    goes_with: str = ""  # A later layer that replaces the setting with this key drops this one too.


@dataclass(frozen=True)
class Layer:
    """Parsed settings by key: those of the flags, of the variables, or of one section of a config file."""

    settings: Mapping[str, Setting] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.settings

    def get(self, key: str) -> Any:
        """Return the value that was given, or None."""
        return self.settings[key].value if key in self else None

    def without(self, key: str) -> "Layer":
        return Layer({other: setting for other, setting in self.settings.items() if other != key})

    @property
    def origins(self) -> Origins:
        return Origins({key: setting.origin for key, setting in self.settings.items()})

    def convert(self, key: str, convert: Callable[[Any], T]) -> T | None:
        """Finish a value whose meaning depends on other settings or on a file. Errors name the setting's origin."""
        if key not in self:
            return None
        try:
            return convert(self.get(key))
        except ValueError as error:
            raise self.origins.error(key, error) from None

    def fill(self, kind: type[T], command: str, **finished: Any) -> T:
        """Make a settings record, whose fields are named after options.

        A field takes its value from `finished`, else from this layer, else from the command's default.
        A field whose own default is None stays None, because its users need to know that it was not given.
        """
        values: dict[str, Any] = {"origins": self.origins}
        for each in dataclasses.fields(kind):  # type: ignore[arg-type]
            option = options.ALL.get(each.name)
            if each.name in self:
                values[each.name] = self.get(each.name)
            elif option and command in option.command_defaults and each.default is not None:
                values[each.name] = option.default_for(command)
        return kind(**(values | finished))


@dataclass(frozen=True)
class Section:
    """A mapping in a config file: its top level, one target, or one probe. A list that is absent is None."""

    layer: Layer = field(default_factory=Layer)
    place: str = ""
    targets: list["Section"] | None = None
    probes: list["Section"] | None = None
    unused: tuple[Origin, ...] = ()  # These keys belong to another command.


def merge(*layers: Layer) -> Layer:
    """Combine layers, of which later ones win. Headers and labels add up by name."""
    merged: dict[str, Setting] = {}
    for layer in layers:
        for group in options.ALTERNATIVES:
            if any(key in layer for key in group):
                merged = {
                    key: setting
                    for key, setting in merged.items()
                    if key not in group and setting.goes_with not in group
                }
        earlier_headers, earlier_labels = merged.get("headers"), merged.get("labels")
        merged |= layer.settings
        if earlier_labels and "labels" in layer:
            merged["labels"] = Setting((*earlier_labels.value, *layer.get("labels")), layer.origins["labels"])
        if "headers" in layer:
            merged["headers"] = _add_headers(earlier_headers, layer.settings["headers"])
    return Layer(merged)


def _add_headers(earlier: Setting | None, later: Setting) -> Setting:
    headers = (*earlier.value, *later.value) if earlier else later.value
    by_name = {name.lower(): (name, value) for name, value in headers}
    return Setting(tuple(by_name.values()), later.origin)
