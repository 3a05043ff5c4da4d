"""Fill in a report's template. Every report is one HTML file that needs no network and runs no script."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(f"{template}.html.j2").render(values)
