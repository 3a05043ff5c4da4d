"""Every legal way to write a sample gives its value."""

import pytest

from collector.protocols.prometheus_text import ExpositionError, parse_exposition


def total(text):
    return parse_exposition(text, "demo_", ("tokens",)).total("tokens")


@pytest.mark.parametrize(
    "line",
    [
        "demo_tokens 5000",
        "demo:tokens_total 5e3",
        '  \tdemo_tokens_total{a="b"} 5000',
        'demo_tokens_total {a="b",}\t5000  ',
        'demo_tokens_total{a="b"} 5000 1700000000000',
        'demo_tokens_total{a="b"} 5000\r',
        'demo_tokens_total{a="b"} 5000 # {trace_id="a"} 7',
        'demo_tokens_total 5000 1700000000.5 # {trace_id="a"} 7 1700000000.1',
        r'demo_tokens_total{a="x # {y} 3", b="\"} 9 #"} 5000 # {trace_id="} 8"} 7',
    ],
)
def test_a_sample(line):
    assert total(f"# HELP demo_tokens_total Tokens.\n{line}\ndemo_tokens_created 17\n") == 5000


@pytest.mark.parametrize("first", ["demo_speed -nan", "demo_speed nan", "other_speed -nan", "other_speed +inf"])
def test_a_scrape_may_open_with_a_value_that_is_not_a_number(first):
    assert total(f"{first}\ndemo_tokens 3\n") == 3


def test_a_value_of_minus_nan_is_unknown():
    assert total('demo_tokens{a="1"} -nan\ndemo_tokens{a="2"} 3\n') is None


@pytest.mark.parametrize(
    "labels", ['le="{}"', 'le="{}",a="b"', 'a="b",le="{}",', 'a="x,le=",le="{}",role="c"', 'a="b", le = "{}"']
)
def test_a_buckets_bound_may_stand_anywhere(labels):
    lines = [f"demo_wait_bucket{{{labels.format(bound)}}} {count}" for bound, count in (("1e-2", 1), ("+Inf", 3))]
    exposition = parse_exposition("\n".join([*lines, "demo_wait_count 3", "demo_wait_sum 2"]), "demo_", ("wait",))
    assert exposition.histogram("wait").buckets == ((0.01, 1),)


@pytest.mark.parametrize("rest", ['{a="b" 1', '{a="b\n"} 1', " \n1", '{le="1",le="2"} 1', '{le="1",a} 1'])
def test_a_broken_sample_is_refused(rest):
    with pytest.raises(ExpositionError, match="broken labels, or a value that is not a number"):
        total(f"demo_up 1\ndemo_tokens{rest}\n")
