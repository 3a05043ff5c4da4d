"""Set up the export of spans, from its setting."""

import importlib.util
import os
from typing import TYPE_CHECKING

from collector.base.logs import log
from collector.config.resolve import Config

if TYPE_CHECKING:
    from exporters.otel.destination import Destination

_MODULES = ("opentelemetry.exporter.otlp.proto.http", "opentelemetry.exporter.otlp.proto.grpc")


def _has_extra() -> bool:
    try:
        return all(map(importlib.util.find_spec, _MODULES))
    except ModuleNotFoundError:
        return False


def destination_in(config: Config) -> "Destination | None":
    if not (url := config.layer.get("otlp_endpoint")):
        return None
    origin = config.layer.origins["otlp_endpoint"]
    if "shard" not in config.layer and not any(each.target.tap for each in config.targets):
        raise origin.error("exports the requests that pass a tap, and there is none; add --tap")
    if not _has_extra():
        raise origin.error("needs the 'spans' extra; install tokenpulse with it, as in pip install '.[spans]'")
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        log.warning("OTEL_SDK_DISABLED is true, so %s exports nothing", origin.mention())
        return None
    from exporters.otel.destination import Destination

    return Destination(url)
