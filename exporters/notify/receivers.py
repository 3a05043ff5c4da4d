"""Send one message to one destination: as JSON to a plain URL, and through Apprise to any other."""

import logging
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx
import requests

from collector import __version__
from collector.base import redact
from collector.base.errors import ConfigError, TokenpulseError, root_cause
from exporters.notify.message import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

_TIMEOUT_SECONDS = 10.0
_MOST_FAULTS = 100
# People paste these services' own webhooks, which Apprise knows, and which would refuse our JSON.
_CHAT_HOSTS = ("hooks.slack.com", "discord.com", "discordapp.com", "chat.googleapis.com")
_CHAT_DOMAINS = (".logic.azure.com", ".api.powerplatform.com")
# Pagers close an alert when a later message has its key. Apprise has one of these names for that key.
_KEY_SETTINGS = ("dedup", "alias", "entity_id")


class NotSent(TokenpulseError):
    pass


def is_plain(url: str) -> bool:
    if not url.lower().startswith(("http://", "https://")):
        return False
    host = httpx.URL(url).host
    return not (host in _CHAT_HOSTS or host.endswith(_CHAT_DOMAINS))


def apprise_service(url: str) -> "NotifyBase":
    """Apprise takes 26 MB, so it is loaded only for a URL that needs it. This raises ValueError."""
    import apprise

    logging.getLogger("apprise").propagate = False  # Its lines may hold a part of the URL.
    logging.getLogger("apprise").setLevel(logging.WARNING)  # Only they say why a message was not sent.
    asset = apprise.AppriseAsset(
        app_id="tokenpulse", app_desc="tokenpulse", app_url="", image_url_mask="", image_url_logo=""
    )
    service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None or not service.enabled:
        raise ValueError("Apprise does not know this URL, or lacks a part of it; see https://appriseit.com/services/")
    return service


def _without_netrc(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Given no `auth`, requests would send a password from .netrc."""
    return request


class Receiver:
    """The constructor raises ValueError for a URL that cannot work. `send` blocks, and raises NotSent."""

    def __init__(self, url: str, number: int) -> None:
        self.url = url
        self._parts = [
            part for text in (url, unquote(url)) for part in re.split(r"[/:@?&=#]", text.partition("://")[2])
        ]
        try:
            self.service = None if is_plain(url) else apprise_service(url)
            if self.service is None and not httpx.URL(url).host:
                raise ValueError("has no host")
        except httpx.InvalidURL:
            raise ValueError("is not a valid URL") from None
        kind = str(self.service.service_name) if self.service else "webhook"
        self.name = f"{re.sub('[^a-z0-9]+', '-', kind.lower()).strip('-')}-{number}"
        self._service_at = lru_cache(_MOST_FAULTS)(apprise_service)  # Some remember what they need to close an alert.
        redact.register(self, [url])

    @property
    def is_pager(self) -> bool:
        return self.service is not None and any(name in self.service.template_args for name in _KEY_SETTINGS)

    def send(self, message: Message) -> None:
        try:
            problem = self._post(message) if self.service is None else self._notify(self.service, message)
        except Exception as error:
            problem = root_cause(error)
        if problem:
            raise NotSent(redact.excerpt(redact.redact(problem, self._parts), 200))

    def _post(self, message: Message) -> str | None:
        headers = {"Content-Type": "application/json", "User-Agent": f"tokenpulse/{__version__}"}
        body = message.as_json()
        login = requests.utils.get_auth_from_url(self.url)
        auth = login if any(login) else _without_netrc
        with requests.post(
            self.url, body, headers=headers, auth=auth, timeout=_TIMEOUT_SECONDS, stream=True, allow_redirects=False
        ) as reply:
            return None if 200 <= reply.status_code < 300 else f"it answered HTTP {reply.status_code}"

    def _notify(self, service: "NotifyBase", message: Message) -> str | None:
        import apprise

        if self.is_pager:
            service = self._for_the_fault(service, message.id)
        kinds = {"resolved": "success", "firing": "failure" if message.severity == "page" else "warning"}
        result = apprise.Apprise(service).notify(
            message.body(service.body_maxlen - len(message.title) - 10),
            message.title,
            kinds.get(message.state, "info"),
            body_format="text",
            log_level=logging.WARNING,
        )
        return None if result else next((entry.message for entry in result.logs()), "Apprise gave no reason")

    def _for_the_fault(self, service: "NotifyBase", fault_id: str) -> "NotifyBase":
        """Left to itself, Apprise would page anew for the message that says that a fault has ended."""
        known: dict[str, Any] = service.template_args
        given = dict(parse_qsl(urlsplit(self.url).query))
        wanted = {name: f"tokenpulse-{fault_id}" for name in _KEY_SETTINGS if name in known}
        wanted |= {"action": "map"} if "map" in known.get("action", {}).get("values", ()) else {}
        more = urlencode({name: value for name, value in wanted.items() if name not in given})
        return self._service_at(f"{self.url}{'&' if '?' in self.url else '?'}{more}")


def receivers_of(places: Mapping[str, str]) -> list[Receiver]:
    """`places` says for each URL where the user gave it."""
    receivers = []
    for number, (url, place) in enumerate(places.items(), start=1):
        try:
            receivers.append(Receiver(url, number))
        except ValueError as error:
            raise ConfigError(f"{place}: URL {number}: {error}") from None
    return receivers
