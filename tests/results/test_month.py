import pytest

from benchmarks.month import Month


@pytest.mark.slow
def test_every_figure_and_status_of_a_month_is_the_planted_one(local, model, inbox):
    month = Month(local, model, inbox, seed=0, step_hours=6)
    assert month.run() == []
    assert month.checks > 1_500
