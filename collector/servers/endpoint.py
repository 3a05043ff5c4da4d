"""Turn prompts into requests for one server, following its profile."""

from collections.abc import Iterable
from typing import Any

import msgspec

from collector.base.errors import ConfigError
from collector.config.address import Address
from collector.config.options import default
from collector.config.settings import RequestSettings
from collector.data.prompt import Prompt, transcript
from collector.data.record import MODES
from collector.protocols import bodies, encoders, messages, responses
from collector.protocols.bodies import Body, GenerationParams
from collector.protocols.decoder import Decoder
from collector.protocols.paths import reply_paths
from collector.protocols.request import HttpRequest, make_request
from collector.servers import api_choice, body_settings, form_choice, registry
from collector.servers.reply_format import ReplyFormat
from collector.servers.server_info import ServerInfo

_DEFAULT_OUTPUT_TOKENS: int = default("output_tokens", "bench").low
_MOST_MODELS_SHOWN = 8
_DECODER_OF_API: dict[str, type[Decoder]] = {
    "responses": responses.ResponsesDecoder,
    "messages": messages.MessagesDecoder,
    "embeddings": encoders.EmbeddingsDecoder,
    "rerank": encoders.RerankDecoder,
}
_BODY_OF_API = {
    "messages": messages.request_body,
    "embeddings": encoders.embeddings_body,
    "rerank": encoders.rerank_body,
}
_HEADERS_OF_API = {"messages": messages.HEADERS}


class Endpoint:
    """The constructor checks all of `settings` that can be checked without sending a request.

    `stated_model` is the model that the user named. It replaces the one in a dataset's whole bodies.
    """

    def __init__(
        self,
        address: Address,
        server: ServerInfo,
        settings: RequestSettings,
        *,
        needs_chat: bool = False,
        whole_bodies: bool = False,
        force_length: bool = True,
        stated_model: str | None = None,
    ) -> None:
        self.server = server
        self.timeout = settings.timeout
        self._address = address
        self._settings = settings
        self._stated_model = stated_model
        self._route = registry.route_of(address)
        self._profile = registry.profile_of(server.kind)
        generic = registry.profile_of(registry.GENERIC_KIND)
        self._native_apis = {**generic.native_apis, **self._profile.native_apis}
        # A gateway makes its own chunks, so the quirks of the server behind it do not show.
        self._chat_decoder = (generic if server.behind_gateway else self._profile).chat_decoder
        self._plausible_share = registry.plausible_share(server)
        self._booking = registry.booking(server)
        self._paths = reply_paths(settings)
        self._max_tokens_field = api_choice.max_tokens_field(address, settings)
        self._least_response_tokens = responses.LEAST_HOSTED_OUTPUT_TOKENS if address.paid or address.azure else 1
        self._urls: dict[tuple[str, str], str] = {}

        needs_chat = needs_chat or settings.system_prompt is not None or form_choice.needs_forms(settings)
        self.api = api_choice.choose_api(address, self._route, server, settings, needs_chat)
        self.task = api_choice.TASK_OF_API.get(self.api, "generation")
        self.replaces_inputs = any(key in (settings.extra_body or {}) for key in encoders.INPUT_FIELDS)
        self._forms = form_choice.choose_forms(self.api, server, settings)
        self._check_settings(whole_bodies)
        force_length = force_length and not settings.is_structured
        self.forces_length = self._obeys_ignore_eos() and force_length and not settings.natural_stop
        template_chooses_mode = settings.body is not None and "stream" in settings.body.placeholders
        self._mode_is_a_guess = self.api == "custom" and not template_chooses_mode
        self.modes = self._choose_modes()

    def _obeys_ignore_eos(self) -> bool:
        if self.api in ("custom", "messages", *api_choice.TASK_OF_API) or self.server.behind_gateway:
            return False
        return self._profile.forces_length_of_responses if self.api == "responses" else self._profile.forces_length

    def _check_settings(self, whole_bodies: bool) -> None:
        settings = self._settings
        if settings.inputs and self.task == "generation" and self.server.version:  # Only then is the server known.
            raise settings.origins.error("inputs", "is for embeddings and reranking; give --api, or such a URL")
        if self.api == "custom":
            if not settings.body and not whole_bodies:
                stated = settings.origins.mention("api", "custom")
                raise ConfigError(f"{stated} needs --body FILE: JSON holding {{{{prompt}}}}")
        elif not self._paths.text and not self._profile.path_decoder.finds_text_unaided:
            paths = self._paths
            for chain in filter(None, (paths.tokens, paths.input_tokens, paths.end, paths.error)):
                raise ConfigError(f"{chain.origin.mention()} replaces the built-in reader, so it needs --text-path too")

    def require_model(self) -> None:
        """Raise ConfigError if the server needs to be told a model, and we cannot know which."""
        offered = self.server.offered_models
        if self.server.model is not None or self.api == "custom" or not (offered or self._profile.needs_model):
            return
        shown = [*offered[:_MOST_MODELS_SHOWN], "..."] if len(offered) > _MOST_MODELS_SHOWN else offered
        choices = f"; the server offers {', '.join(shown)}" if shown else ""
        raise ConfigError(f"choose a model with --model{choices}")

    def _choose_modes(self) -> tuple[str, ...]:
        stated = self._settings.mode if self._settings.mode in MODES else None
        if self._mode_is_a_guess:
            return (stated or self._likely_mode(),)
        possible = self._native_apis[self.api].modes if self.api in self._native_apis else MODES
        possible = possible if self.task == "generation" else ("plain",)
        if self.server.streams_only and "stream" in possible:
            possible = ("stream",)
        if stated is None:
            return possible
        if stated not in possible:
            setting = self._settings.origins.mention("mode", stated)
            raise ConfigError(f"{setting} is not possible on this endpoint; use --mode {possible[0]}")
        return (stated,)

    def _likely_mode(self) -> str:
        document = self._settings.body.document if self._settings.body else None
        asks_for_stream = isinstance(document, dict) and document.get("stream") is True
        return "stream" if asks_for_stream or "stream" in self._address.path else "plain"

    def path(self, mode: str, api: str | None = None) -> str:
        api = api or self.api
        if self._address.sagemaker:
            operation = "invocations-response-stream" if mode == "stream" else "invocations"
            return f"{self._route.base}/{operation}"
        if api == "custom" or self._route.endpoint == "invocations":
            return self._address.path
        if api in self._native_apis:
            return self._native_apis[api].path(self._route, self.server, mode == "stream")
        return api_choice.openai_style_path(api, self._address, self._route, self.server)

    def api_for(self, prompt: Prompt) -> str:
        """A dataset's whole body says which API it is for, unless the settings or the URL have named one."""
        is_named = self._settings.api != "auto" or self._route.endpoint in api_choice.API_OF_ENDPOINT
        if prompt.body is None or is_named or self.api == "custom" or self._profile.has_free_form_bodies:
            return self.api
        return prompt.api or api_choice.api_of_body(prompt.body, self.api)

    def model_for(self, model_of_body: str | None) -> str | None:
        """Return the model that is asked for when a prompt's own body names this one, or none."""
        extra = (self._settings.extra_body or {}).get("model")
        if isinstance(extra, str):
            return extra
        if not model_of_body or self._profile.has_free_form_bodies:  # Such a server has the model in its path.
            return self.server.model
        return self._stated_model or model_of_body

    def prepare(self, prompt: Prompt, mode: str, headers: dict[str, str]) -> tuple[HttpRequest, ReplyFormat]:
        """Return the request for a prompt, and the way to read its reply."""
        api = self.api_for(prompt)
        if prompt.body is None:
            body = self._forms.added_to(self._build_body(prompt, api, mode == "stream"), prompt)
        else:
            mode, body = self._adapt_given_body(self._with_stated_settings(prompt, api), api, mode)
        if api == "generate" and (self._route.endpoint or "").startswith("invocations"):
            body["stream"] = mode == "stream"  # One route serves both modes.
        if api != "custom" and (adapter := self._native_apis.get(api, self._profile).adapter_fields(self.server)):
            body = bodies.merge(body, adapter)
        if self._settings.extra_body:
            body = bodies.merge(body, self._settings.extra_body)

        if (api, mode) not in self._urls:
            self._urls[api, mode] = self._address.url(self.path(mode, api))
        all_headers = {**self._profile.request_headers, **_HEADERS_OF_API.get(api, {}), **headers}
        request = make_request(self._urls[api, mode], all_headers, msgspec.json.encode(body))
        request.output_tokens = self._asked_output_tokens(prompt, api, body)
        return request, self.reply_format(api, mode, request.body)

    def _asked_output_tokens(self, prompt: Prompt, api: str, body: Any) -> int | None:
        """Return the length on the wire, which a dataset, --extra-body or the API's minimum may have set."""
        if api in api_choice.TASK_OF_API:
            return None
        is_ours = prompt.body is None
        if is_ours and not self._settings.extra_body and api != "responses":
            return prompt.output_tokens
        may_have_another_name = is_ours and (api == "custom" or self._profile.has_free_form_bodies)
        return body_settings.output_tokens_of(body) or (prompt.output_tokens if may_have_another_name else None)

    def check_bodies(self, prompts: Iterable[Prompt]) -> None:
        """Raise ConfigError if a setting cannot be applied to one of a dataset's whole bodies."""
        for prompt in prompts:
            self._with_stated_settings(prompt, self.api_for(prompt))

    def reply_format(self, api: str, mode: str, request_body: bytes = b"") -> ReplyFormat:
        return ReplyFormat(
            self._new_decoder(api),
            mode,
            self._mode_is_a_guess,
            self._profile,
            self._plausible_share,
            self._settings.phase,
            request_body,
            self._booking,
        )

    def _new_decoder(self, api: str) -> Decoder:
        if api == "custom" or self._paths.text:
            return self._profile.path_decoder(self._paths)
        if api in self._native_apis:
            return self._native_apis[api].decoder(self._paths)
        return _DECODER_OF_API.get(api, self._chat_decoder)()

    def _build_body(self, prompt: Prompt, api: str, stream: bool) -> Any:
        needs_transcript = prompt.messages is not None and api not in api_choice.APIS_WITH_ROLES
        params = GenerationParams(
            text=transcript(prompt.as_messages()) if needs_transcript else prompt.text,
            messages=prompt.as_messages(),
            model=self.server.model or self._profile.placeholder_model,
            max_tokens=prompt.output_tokens or _DEFAULT_OUTPUT_TOKENS,
            stream=stream,
            force_length=self.forces_length,
            temperature=self._settings.temperature,
            top_p=self._settings.top_p,
            inputs=[prompt.text, *prompt.others],
        )
        if self._settings.body:
            return bodies.from_template(params, self._settings.body)
        if api in self._native_apis:
            return self._native_apis[api].body(params, self.server)
        if api == "responses":
            return responses.request_body(params, self._least_response_tokens)
        if api in _BODY_OF_API:
            return _BODY_OF_API[api](params)
        body = bodies.chat(params, self._max_tokens_field) if api == "chat" else bodies.completions(params)
        return self._profile.adjust_body(body)

    def _with_stated_settings(self, prompt: Prompt, api: str) -> Body:
        """Return a dataset's whole body with the length and the sampling settings that the user has stated."""
        body = prompt.body or {}
        settings = self._settings
        values = {"output_tokens": prompt.output_tokens, "temperature": settings.temperature, "top_p": settings.top_p}
        stated = {key: value for key, value in values.items() if value is not None}
        if not stated:
            return body
        if api == "custom" or self._profile.has_free_form_bodies:
            for key, value in stated.items():
                if not body_settings.has(body, key):
                    raise ConfigError(
                        f"{settings.origins.mention(key)} cannot be applied: a body of the dataset has no such field, "
                        "and this API has no fixed place for one; set it with --extra-body"
                    )
                body = body_settings.replaced(body, key, value)
            return body

        # A body of our own shows where this API takes each setting, and in which form.
        ours = self._build_body(Prompt(output_tokens=prompt.output_tokens), api, stream=False)
        keys = list(stated)
        if "temperature" in stated and body_settings.has(ours, "do_sample"):
            keys += ["do_sample", "top_p"] if settings.temperature == 0 else ["do_sample"]  # A top_p makes TGI sample.
        for key in keys:
            body = body_settings.copied(body, key, ours)
        return body

    def _adapt_given_body(self, given: Body, api: str, mode: str) -> tuple[str, Body]:
        """A dataset's whole body says whether it streams, unless --mode is given."""
        body = dict(given)
        if self._stated_model and "model" in body:
            body["model"] = self._stated_model
        if api == "custom" or self._profile.has_free_form_bodies:
            if self._settings.mode and isinstance(body.get("stream"), bool):
                body["stream"] = mode == "stream"
            return mode, body

        native = self._native_apis.get(api)
        body_decides = not (native and native.streams_by_path)
        body_mode = "stream" if body.get("stream") else "plain"
        if self._settings.mode is None and (body_decides or "stream" in body):
            mode = body_mode
        elif body_decides and body_mode != mode:
            body.pop("stream_options", None)
            must_ask_for_usage = api in ("chat", "completions")
            body |= bodies.streaming_fields(mode == "stream") if must_ask_for_usage else {"stream": mode == "stream"}
        if not native and self.server.model and not body.get("model"):
            body["model"] = self.server.model
        return mode, body
