"""The body that a probe would send."""

import json

from collector.config.resolve import resolve
from collector.servers.endpoint import Endpoint
from collector.servers.server_info import ServerInfo
from collector.workload.probe_extras import full_probe_prompts

URL = "http://127.0.0.1:1"


def probe_body(kind, **flags):
    (config,) = resolve("probe", {"url": URL, **flags}).targets
    settings = config.probes[0].request
    endpoint = Endpoint(config.target.url, ServerInfo(kind=kind, model="m"), settings)
    return json.loads(endpoint.prepare(full_probe_prompts(settings, None)(), "plain", {})[0].body)
