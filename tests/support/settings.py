"""Typed settings made from what a user would write."""

from collector.config import options
from collector.config.address import parse_address
from collector.config.layer import Layer, Setting
from collector.config.origins import command_line_origin
from collector.config.settings import RequestSettings, Target
from collector.config.template import parse_template


def layer(**written):
    """Each value goes through its option's parser, and a tuple stands for a repeated flag."""
    settings = {}
    for key, value in written.items():
        if value is None:
            continue
        option, origin = options.ALL[key], command_line_origin(key)
        try:
            parsed = tuple(map(option.parse, value)) if option.repeatable else option.parse(str(value))
        except ValueError as error:
            raise origin.error(error) from None
        settings[key] = Setting(parsed, origin)
    return Layer(settings)


def request_settings(body=None, **written):
    """`body` is the template's text."""
    settings = layer(body=body, **written)
    return settings.fill(RequestSettings, "run", body=settings.convert("body", parse_template))


def target(url, **fields):
    return Target(url=parse_address(url), name="t", **fields)
