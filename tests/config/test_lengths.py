import random
import statistics

import pytest

from collector.base.errors import ConfigError
from collector.config.lengths import parse_lengths
from tests.support.settings import layer


@pytest.mark.parametrize(
    ("text", "mean", "deviation"),
    [("128", 128, 0), (" 64 - 256 ", 160, 55.7), ("normal:128,32", 128, 32), ("LogNormal:128, 64", 128, 64)],
)
def test_draws_have_the_stated_mean_and_deviation(text, mean, deviation):
    lengths, rng = parse_lengths(text), random.Random(1)
    draws = [lengths.draw(rng) for _ in range(20_000)]
    assert lengths.mean == mean
    assert statistics.fmean(draws) == pytest.approx(mean, rel=0.02)
    assert statistics.pstdev(draws) == pytest.approx(deviation, rel=0.05)


def test_draws_reach_their_bounds_and_stay_inside():
    rng = random.Random(1)
    assert {parse_lengths("2-4").draw(rng) for _ in range(100)} == {2, 3, 4}
    assert min(parse_lengths("normal:2,50").draw(rng) for _ in range(100)) == 1


@pytest.mark.parametrize(
    "text", ["", "0", "-5", "0-5", "9-3", "1.5", "1,000", "normal:128", "normal:nan,1", "lognormal:0,1", "9" * 11]
)
def test_a_bad_length_names_the_flag(text):
    with pytest.raises(ConfigError, match=r"^--user-tokens: "):
        layer(user_tokens=text)
