import pytest

from tests.workload.support import refusal


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt": "Hi", "input_tokens": "5"}, "--prompt cannot be used with --input-tokens"),
        ({"prompt": "Hi", "dataset": "a.txt"}, "--prompt cannot be used with --dataset"),
        ({"dataset": "a.txt", "shared_prefix_tokens": 5}, "--dataset cannot be used with --shared-prefix-tokens"),
        ({"system_prompt": "Hi", "system_tokens": 5}, "--system-prompt cannot be used with --system-tokens"),
        ({"cache_hit_ratio": 0.0, "user_tokens": "5"}, "--cache-hit-ratio cannot be used with --user-tokens"),
        ({"input_tokens": "5", "user_tokens": "5"}, "--input-tokens cannot be used with --user-tokens"),
        ({"shared_prefix_tokens": 5, "turns": 2}, "--shared-prefix-tokens cannot be used with --turns"),
        ({"count_template": True}, "--count-template needs --tokenizer"),
        ({"dataset_format": "csv"}, "--dataset-format needs --dataset"),
        ({"dataset_field": "text"}, "--dataset-field needs --dataset"),
        ({"shared_ratio": 0.5}, "--shared-ratio needs --system-tokens or --cache-hit-ratio"),
        ({"turns": 0}, "--turns: '0' is not a whole number from 1"),
        ({"system_tokens": -1}, "--system-tokens: '-1' is not a whole number from 0"),
        ({"shared_ratio": float("nan")}, "--shared-ratio: 'nan' is not a number from 0 to 1"),
        ({"cache_hit_ratio": 1}, "--cache-hit-ratio: must be at least 0 and under 1"),
        ({"cache_hit_ratio": 0.5, "input_tokens": "5-9"}, "--cache-hit-ratio needs one number"),
        ({"cache_hit_ratio": 0.5, "shared_ratio": 0}, "--cache-hit-ratio needs something to reuse"),
        ({"shared_prefix_tokens": 128}, "--input-tokens must be at least 129, because --shared-prefix-tokens"),
        ({"prompt": " "}, "--prompt: is empty"),
        ({"output_tokens": "many"}, "--output-tokens: 'many': expected a length"),
        ({"dataset": "a.txt", "dataset_format": "sharegtp"}, "did you mean 'sharegpt'?"),
    ],
)
def test_bad_settings_name_their_flags(settings, message):
    assert message in refusal(**settings)
