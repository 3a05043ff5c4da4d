"""Find how an endpoint takes images, a tool or a schema, and refuse a setting for which it has no form."""

from collector.base.errors import ConfigError
from collector.config.settings import RequestSettings
from collector.protocols.forms import FORMS_OF_API, Forms
from collector.servers.registry import profile_of
from collector.servers.server_info import ServerInfo


def needs_forms(settings: RequestSettings) -> bool:
    return any(getattr(settings, key) for key in Forms._fields)


def choose_forms(api: str, server: ServerInfo, settings: RequestSettings) -> Forms:
    """A gateway takes the common forms, whatever is behind it."""
    profile = profile_of(server.kind)
    own = None if server.behind_gateway else profile.forms.get(api)
    forms = own or FORMS_OF_API.get(api, Forms())
    for key, form in forms._asdict().items():
        if getattr(settings, key) and form is None:
            given = "image_size" if key == "images" and key not in settings.origins else key
            way_out = "use --api chat" if profile.has_chat else "use an OpenAI-style front end"
            raise ConfigError(f"{settings.origins.mention(given)} cannot be sent on the {api} API; {way_out}")
    if settings.tool and settings.text_path:
        paths = settings.origins.mention("text_path")
        raise ConfigError(f"{paths} replaces the reader that finds the call of {settings.origins.mention('tool')}")
    return forms
