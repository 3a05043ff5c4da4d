"""Make the typed settings of a target and its probes. The files and variables that they name are read here."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from collector.base import limits
from collector.base.errors import ConfigError
from collector.base.logs import log
from collector.base.textfile import read_text
from collector.config.address import Address, parse_address
from collector.config.images import require_bounded
from collector.config.labels import combined
from collector.config.layer import Layer, Setting
from collector.config.options import default
from collector.config.origins import Origins
from collector.config.settings import ProbeConfig, RequestSettings, Target
from collector.config.template import BodyTemplate, parse_template
from collector.config.values import header_value
from collector.data.objective import Objective

THIS_HOST = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}


def target_name(layer: Layer, place: str) -> str:
    return layer.get("name") or target_url(layer, place).label


def make_target(layer: Layer, place: str, command: str) -> Target:
    """`place` is the file and line where the target's section starts, if it has one."""
    url = target_url(layer, place)
    origins = layer.origins
    if "key_file" in layer and "cert_file" not in layer:
        raise ConfigError(f"{origins.mention('key_file')} needs --cert-file; for an API key use --api-key-file")
    scraping = (layer.get("metrics_url") or "").lower() != "none"
    metrics_url = layer.convert("metrics_url", lambda text: _metrics_address(text, url)) if scraping else None
    if command == "run":
        _check_tap(layer, url)
    return layer.fill(
        Target,
        command,
        url=url,
        name=layer.get("name") or url.label,
        labels=combined(layer.get("labels") or ()),
        scraping=scraping,
        metrics_url=metrics_url,
        gpu_metrics_url=_gpu_metrics(layer, url),
        proxy=layer.convert("proxy", _proxy_address),
        api_key=_api_key(layer),
        slo=_live_objectives(layer) if command == "run" else (),
    )


def make_probe(name: Setting | None, layer: Layer, command: str) -> ProbeConfig:
    """`name` is given apart, because in the merged layer that key may be the target's."""
    if name and name.value == "bench":
        raise name.origin.error("'bench' is kept for load tests, which alerts ignore; choose another")
    layer.origins.require_at_most_one("prompt", "prompt_file", "input_tokens")
    layer.origins.require_at_most_one("tool", "json_schema", hint="give each a probe of its own")
    request = layer.fill(RequestSettings, command, body=layer.convert("body", read_template), **_images(layer))
    if command == "bench":  # A file may be shared with the sidecar, and these are only for probes.
        request = replace(request, tool=None, json_schema=None)
    if "prompt_file" in layer:
        origins = Origins({**layer.origins.given, "prompt": layer.origins["prompt_file"]})
        request = replace(request, prompt=layer.convert("prompt_file", _read_prompt), origins=origins)
    return layer.fill(
        ProbeConfig,
        command,
        name=name.value if name else ProbeConfig.name,
        interval_given="interval" in layer,
        request=request,
    )


def _images(layer: Layer) -> dict[str, Any]:
    """Either setting alone gives the other its default. Without images, both are None."""
    count = layer.get("images") if "images" in layer else int("image_size" in layer)
    size = layer.get("image_size") or default("image_size")
    layer.convert("images", lambda count: require_bounded(count, size))
    return {"images": count or None, "image_size": size if count else None}


def _check_tap(layer: Layer, url: Address) -> None:
    origins = layer.origins
    if "tap" not in layer:
        if "tenant_header" in layer and origins["tenant_header"].kind != "file":
            raise origins.error("tenant_header", "needs --tap, because only the tap sees a request's headers")
        return
    origins.require_at_most_one("tap", "proxy", hint="the tap connects to the server directly")
    if url.scheme == "https":
        origins.require_at_most_one("tap", "cert_file", hint="the tap never lends the sidecar's credentials to callers")
    host, port = layer.get("tap")
    if port == url.port and (host == url.host or {host, url.host} <= THIS_HOST):
        raise origins.error("tap", "is the server's own address; give the tap another port, and send users to that")


def _live_objectives(layer: Layer) -> tuple[Objective, ...]:
    """A file or a variable may be shared with load tests, so a rule that only they can judge is no error there."""
    countable = []
    for objective in layer.get("slo") or ():
        try:
            objective.good_share()
        except ValueError as error:
            if layer.origins["slo"].kind == "flag":
                raise layer.origins.error("slo", error) from None
            log.warning("'run' ignores an objective of %s: %s", layer.origins.mention("slo"), error)
        else:
            countable.append(objective)
    return tuple(countable)


def target_url(layer: Layer, place: str) -> Address:
    url = layer.convert("url", _server_address)
    if url is None:
        where = f"{place}: " if place else ""
        raise ConfigError(f"{where}no server was named; give its URL, such as http://localhost:8080")
    return url


def _server_address(text: str) -> Address:
    if text.endswith((".yml", ".yaml", ".json")) and ":" not in text:
        raise ValueError("that is a file's name, not a URL; give it as --config FILE")
    return parse_address(text)


def _metrics_address(text: str, server: Address) -> Address:
    return parse_address(server.origin + text if text.startswith("/") else text)


def _gpu_metrics(layer: Layer, server: Address) -> Address | None:
    """A file_sd file may name each replica's exporter, and a file's `gpu` may be meant for other targets."""
    if "gpu" in layer and not ("gpu_metrics_url" in layer or "file_sd" in layer or layer.origins["gpu"].kind == "file"):
        raise layer.origins.error("gpu", "needs --gpu-metrics-url, the endpoint at which it picks GPUs")
    if (layer.get("gpu_metrics_url") or "none").lower() == "none":
        return None
    return layer.convert("gpu_metrics_url", lambda text: _gpu_address(text, server))


def _gpu_address(text: str, server: Address) -> Address:
    """A bare port, as in `:9400`, is on the server's host. In a fleet, that is each replica's."""
    if re.match(r":\d", text):
        return parse_address(server.label.rpartition(":")[0] + text)
    return _metrics_address(text, server)


def _proxy_address(text: str) -> Address:
    address = parse_address(text)
    if not text.startswith("http://"):
        raise ValueError("must start with http://; requests to https servers are tunnelled through it")
    return address


def _api_key(layer: Layer) -> str | None:
    key: str | None = layer.get("api_key")
    if key and key.startswith("${"):
        raise layer.origins.error("api_key", "variables are not expanded here; name the variable in 'api_key_env'")
    layer.origins.require_at_most_one("api_key", "api_key_file", "api_key_env")
    return layer.convert("api_key_env", _key_from_variable) or key


def _key_from_variable(variable: str) -> str:
    """An error never repeats the name, because people paste the key itself there."""
    try:
        key = header_value(os.environ.get(variable, ""))
    except ValueError as error:
        raise ValueError(f"the variable that it names {error}") from None
    if not key:
        raise ValueError("the variable that it names is not set; give the name, not the key")
    return key


def _read(path: str) -> str:
    try:
        return read_text(Path(path), limits.PROMPT_FILE_BYTES)
    except ConfigError as error:
        raise ValueError(str(error)) from None


def _read_prompt(path: str) -> str:
    prompt = _read(path).removesuffix("\n")
    if not prompt.strip():
        raise ValueError(f"{path}: the prompt file is empty")
    return prompt


def read_template(path: str) -> BodyTemplate:
    text = _read(path)
    try:
        return parse_template(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
