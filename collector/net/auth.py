"""The headers that identify us to a server: the user's own, and the API key in the form that the server wants."""

from collector import __version__
from collector.config.address import Address
from collector.config.settings import Target
from collector.net.key_file import key_file_of
from collector.net.secrets import register_header_secrets
from collector.protocols.messages import ANTHROPIC_HOST

USER_AGENT = f"tokenpulse/{__version__}"
_TOKEN_OPENINGS = ("bearer ", "eyj", "sk-ant-oat")  # These are access tokens, which always go as Bearer values.


def _key_headers(key: str, scheme: str, address: Address) -> dict[str, str]:
    if scheme == "bare":
        return {"authorization": key}
    if scheme in ("api-key", "x-api-key"):
        return {scheme: key}
    bearer = {"authorization": key if key.lower().startswith("bearer ") else f"Bearer {key}"}
    is_entra_token = key.startswith("eyJ")
    if scheme == "auto" and address.azure and not is_entra_token:
        # Azure OpenAI reads a Bearer value as an Entra token. Azure AI's own client sends both headers.
        return {"api-key": key} if "/openai/" in address.path else {"api-key": key, **bearer}
    return bearer


def _key_headers_for_messages(key: str, scheme: str, address: Address) -> dict[str, str]:
    """The API's own header for a key is `x-api-key`, but some servers read only the usual one."""
    usual = _key_headers(key, scheme, address)
    if scheme != "auto" or key.lower().startswith(_TOKEN_OPENINGS):
        return usual
    return {"x-api-key": key} if address.host == ANTHROPIC_HOST else {**usual, "x-api-key": key}


def _all_headers(target: Target, key_headers: dict[str, str]) -> dict[str, str]:
    headers = {"user-agent": USER_AGENT}
    if target.url.basic_auth:
        headers["authorization"] = target.url.basic_auth
    headers |= key_headers
    headers |= {name.lower(): value for name, value in target.headers}
    register_header_secrets(target, headers)
    return headers


class Credentials:
    """A target's headers. The constructor blocks while it reads the key file, and `refresh` picks up a rotated key."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._file = key_file_of(target)
        self._use(self._file.key if self._file else target.api_key)

    def _use(self, key: str | None) -> None:
        target, self._key = self._target, key
        usual = _key_headers(key, target.auth, target.url) if key else {}
        for_messages = _key_headers_for_messages(key, target.auth, target.url) if key else {}
        self.headers, self._messages_headers = _all_headers(target, usual), _all_headers(target, for_messages)

    def headers_for(self, api: str) -> dict[str, str]:
        return self._messages_headers if api == "messages" else self.headers

    async def refresh(self) -> None:
        if self._file:
            await self._file.refresh()
            if self._file.key != self._key:
                self._use(self._file.key)
