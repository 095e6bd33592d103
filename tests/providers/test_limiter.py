import time

import pytest

from judgestack_core.providers.limiter import ConcurrencyLimiter


def test_the_limit_halves_once_for_a_round_of_429s_and_climbs_again():
    limiter, started = ConcurrencyLimiter(256), time.monotonic()
    for _ in range(50):
        limiter.throttled(started, None)
    assert limiter._limit == 128
    for _ in range(100):
        limiter.succeeded()
    assert limiter._limit == pytest.approx(138)
