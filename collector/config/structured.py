"""Parse the tool or the JSON schema that a probe asks for."""

import re

from collector.base.errors import suggest
from collector.base.schemas import Schema, require_schema
from collector.config.values import json_object
from collector.data.prompt import Tool

_TOOL_KEYS = ("name", "description", "parameters")


def parse_schema(text: str) -> Schema:
    """A validator passes over keys that it does not know, so any reply would fit a schema in an API's wrapping."""
    schema = json_object(text)
    if "schema" in schema or "json_schema" in schema:
        raise ValueError("give only the schema, which is under 'schema' in what you gave")
    if not schema:
        raise ValueError('is empty; for any object give {"type": "object"}')
    require_schema(schema)
    return schema


def parse_tool(text: str) -> Tool:
    """An item of a chat request's `tools` is taken too."""
    given = json_object(text)
    if given.get("type") == "function" and isinstance(given.get("function"), dict):
        given = given["function"]
    for key in given:
        if key not in _TOOL_KEYS:
            raise ValueError(f"a tool has no '{key}'; {suggest(key, _TOOL_KEYS)}")
    name, description = given.get("name"), given.get("description", "")
    parameters = given.get("parameters", {"type": "object", "properties": {}})
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise ValueError("needs a 'name' of up to 64 letters, digits, dashes and underscores")
    if not isinstance(description, str):
        raise ValueError("its 'description' must be text")
    if not isinstance(parameters, dict) or parameters.get("type") != "object":
        raise ValueError("""its 'parameters' must be a JSON schema with "type": "object\"""")
    require_schema(parameters)
    return Tool(name, description, parameters)
