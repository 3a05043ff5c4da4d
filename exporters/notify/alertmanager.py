"""Give the destinations of `--notify` in the form that Alertmanager's receivers have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from collector.base.errors import ConfigError
from exporters.notify.receivers import Receiver

_PAGERDUTY_SEVERITY = '{{ if eq .CommonLabels.severity "warning" }}warning{{ else }}critical{{ end }}'
_IMPLICIT_TLS_PORT = 465

Config = dict[str, Any]


def _slack(service: Any, url: str) -> Iterator[Config]:
    if service.mode == "bot":
        login = {"authorization": {"credentials": service.access_token}}
        address = {"api_url": "https://slack.com/api/chat.postMessage", "http_config": login}
    elif url.lower().startswith("https://"):
        address = {"api_url": url}
    else:
        address = {"api_url": f"https://hooks.slack.com/services/{service.token_a}/{service.token_b}/{service.token_c}"}
    for channel in service.channels:
        yield address | ({"channel": channel} if channel else {})


def _pagerduty(service: Any, url: str) -> Iterator[Config]:
    region = {"url": "https://events.eu.pagerduty.com/v2/enqueue"} if service.region_name == "eu" else {}
    yield {"routing_key": service.integration_key, "severity": _PAGERDUTY_SEVERITY, **region}


def _opsgenie(service: Any, url: str) -> Iterator[Config]:
    yield {"api_key": service.apikey} | (
        {"api_url": "https://api.eu.opsgenie.com/"} if service.region_name == "eu" else {}
    )


def _email(service: Any, url: str) -> Iterator[Config]:
    if service.bcc:
        raise ValueError("Alertmanager has no bcc")
    login = {"auth_username": service.user, "auth_password": service.password} if service.password else {}
    yield {
        "to": ", ".join([*(address for _, address in service.targets), *sorted(service.cc)]),
        "from": service.from_addr[1],
        "smarthost": f"{service.smtp_host}:{service.port}",
        "require_tls": service.secure_mode != "insecure" and service.port != _IMPLICIT_TLS_PORT,
        **login,
    }


def _discord(service: Any, url: str) -> Iterator[Config]:
    yield {"webhook_url": f"https://discord.com/api/webhooks/{service.webhook_id}/{service.webhook_token}"}


def _telegram(service: Any, url: str) -> Iterator[Config]:
    if not service.targets or not all(isinstance(chat, int) for chat, _ in service.targets):
        raise ValueError("Alertmanager needs the number of each chat")
    for chat, _ in service.targets:
        yield {"bot_token": service.bot_token, "chat_id": chat}


def _teams(service: Any, url: str) -> Iterator[Config]:
    if not url.lower().startswith("https://"):
        raise ValueError("Alertmanager needs the workflow's own https:// URL")
    yield {"webhook_url": url}


# The keys are the names of Apprise's classes.
_KINDS = {
    "NotifySlack": ("slack", _slack),
    "NotifyPagerDuty": ("pagerduty", _pagerduty),
    "NotifyOpsgenie": ("opsgenie", _opsgenie),
    "NotifyEmail": ("email", _email),
    "NotifyDiscord": ("discord", _discord),
    "NotifyTelegram": ("telegram", _telegram),
    "NotifyWorkflows": ("msteamsv2", _teams),
}


def _configs_of(receiver: Receiver) -> tuple[str, Iterable[Config]]:
    if receiver.service is None:
        return "webhook", [{"url": receiver.url}]
    if (found := _KINDS.get(type(receiver.service).__name__)) is None:
        raise ValueError("Alertmanager has no such receiver; give it to 'tokenpulse run --notify' instead")
    return found[0], list(found[1](receiver.service, receiver.url))


def as_configs(receivers: Iterable[Receiver]) -> dict[str, list[Config]]:
    """Return the keys that a receiver in alertmanager.yml has beside its name."""
    configs: defaultdict[str, list[Config]] = defaultdict(list)
    for receiver in receivers:
        try:
            kind, found = _configs_of(receiver)
        except ValueError as error:
            raise ConfigError(f"{receiver.name}: {error}") from None
        configs[f"{kind}_configs"] += [config | {"send_resolved": True} for config in found]
    return dict(configs)
