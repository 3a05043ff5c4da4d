"""Recognise a key by the name that it goes under, or by its looks: in a URL's path, or typed in the wrong place."""

import re

from collector.base.redact import CREDENTIAL_NAME, MASK

KEY_OPENING = re.compile(r"(?:Bearer |Basic |sk-|hf_|gsk_|nvapi-|xai-|eyJ)\S{4}")
# A name that people made up has short words. A key has a long run of letters and digits, or is a UUID.
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|[\da-fA-F-]{32}")
_CHANGE_OF_KIND = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])")
_CHANGES_IN_A_KEY = 9  # Dashes may cut a key into short runs. A model's name has fewer changes of case and digits.
_CALLS_ITSELF_A_KEY = re.compile(r"(?:tok|token|key|secret)[-_](?=.*\d)[\w-]{8}", re.IGNORECASE)
_NAMED_KEY = re.compile(
    r"(\b(?:(?:api[-_ ]?key|authorization|password|secret|token)(?:\s*[:=]\s*)|api[-_]?key\s+|bearer\s+))\S.*",
    re.IGNORECASE,
)
_SHORT_CREDENTIAL_NAME = re.compile(r"(^|[-_])(sig|code|pass|pwd|sas|bearer)($|[-_])")
_MODEL_NAME = re.compile(r"model|deployment|adapter|lora|inference-component|target-variant")
# The last word of a name says what its value is. In x-portkey-model, "key" is only part of a product's name.
_ENDS_IN_MODEL = re.compile(r"(model|deployment|adapter|provider)([-_]?(name|id))?$")
# Manuals give these as the key where none is needed.
_PLACEHOLDER_KEYS = ("empty", "none", "dummy", "ollama", "vllm", "lm-studio")
_KEY_FIELD = re.compile(r"(key|token|secret|passw(or)?d|auth|authorization|credentials?|jwt|cookie|signature)s?$")
_TOKEN_OF_A_MODEL = re.compile(r"(stop|eos|bos|pad|unk|special|start|end)_?tokens?$|cache_key$")
_QUOTED = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)")
_WORD = re.compile(r"[\w+=-]+")


def looks_like_key(word: str) -> bool:
    if KEY_OPENING.match(word) or _RANDOM.search(word) or _CALLS_ITSELF_A_KEY.match(word):
        return True
    return _WORD.fullmatch(word) is not None and len(_CHANGE_OF_KIND.findall(word)) >= _CHANGES_IN_A_KEY


def _names_a_credential(name: str) -> bool:
    return bool(CREDENTIAL_NAME.search(name) or _SHORT_CREDENTIAL_NAME.search(name))


def is_surely_a_key(name: str, value: str) -> bool:
    """A value that merely looks random may as well be a tenant's id."""
    return _names_a_credential(name) or KEY_OPENING.match(value) is not None


def is_secret(name: str, value: str) -> bool:
    """A header or a query parameter is secret if its lower-case name or its value looks like a credential's."""
    if value.lower().removeprefix("bearer ") in _PLACEHOLDER_KEYS or _ENDS_IN_MODEL.search(name):
        return False
    if not name or _names_a_credential(name):
        return True
    return not _MODEL_NAME.search(name) and looks_like_key(value)


def is_key_field(name: str) -> bool:
    """`name` is that of a field in a request's body, in lower case."""
    return _KEY_FIELD.search(name) is not None and not _TOKEN_OF_A_MODEL.search(name)


def mask_stray_keys(message: str) -> str:
    """Mask what may be a key in a message that repeats what a user typed.

    Outside quotes a long random word is usually part of a file's path, so only a key's usual opening counts there.
    """

    def mask_quotation(quoted: re.Match[str]) -> str:
        text = _NAMED_KEY.sub(rf"\1{MASK}", quoted[0][1:-1])
        return "'" + _WORD.sub(lambda word: MASK if looks_like_key(word[0]) else word[0], text) + "'"

    def mask_word(word: re.Match[str]) -> str:
        return MASK if KEY_OPENING.match(word[0]) and re.search(r"\d|[A-Z]", word[0]) else word[0]

    return _WORD.sub(mask_word, _QUOTED.sub(mask_quotation, message))
