"""A custom body template keeps the prompt intact, wherever the placeholder is."""

import json

from hypothesis import given
from hypothesis import strategies as st

from collector.config.template import parse_template


@given(st.text())
def test_a_custom_body_carries_any_prompt_unchanged(prompt):
    template = parse_template(
        '{"a": "{{prompt}}", "b": "Q: {{prompt}}", "c": {{prompt}}, "d": "{\\"q\\": \\"{{prompt}}\\"}"}'
    )
    body = template.fill({"prompt": prompt})
    assert body["a"] == prompt
    assert body["b"] == f"Q: {prompt}"
    assert body["c"] == prompt
    assert json.loads(body["d"]) == {"q": prompt}
