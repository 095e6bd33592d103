import asyncio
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


@pytest.mark.parametrize(("slow_lanes", "quick_lane"), [(6, "busy/quick"), (40, "other/quick")])
def test_many_slow_lanes_leave_a_place_for_the_next(slow_lanes, quick_lane):
    async def fill():
        limiter = ConcurrencyLimiter(256)
        for lane in range(slow_lanes):
            for _ in range(300):
                waiting.append(asyncio.create_task(limiter.enter(f"busy/{lane}")))
            await asyncio.sleep(0)
        quick = asyncio.create_task(limiter.enter(quick_lane))
        await asyncio.sleep(0)
        return quick.done(), sum(task.done() for task in waiting)

    waiting = []
    has_entered, slow_in_flight = asyncio.run(fill())
    assert has_entered
    assert 224 <= slow_in_flight < 256
