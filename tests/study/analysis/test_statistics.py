import math

import numpy as np
import pytest

from lit_pretrain.study.analysis.statistics import Interval, interval

ROWS = np.arange(100)


def ones(start, stop):
    return ((start <= ROWS) & (stop > ROWS)).astype(float)


def test_runs_on_separate_examples_give_students_interval():
    found = interval([(ROWS + 100 * run, ones(0, 10 * (run + 1))) for run in range(3)])
    # The means are 0.1, 0.2 and 0.3, and t is 4.3027 at two degrees of freedom.
    assert (found.mean, found.margin) == pytest.approx((0.2, 4.3027 * 0.1 / 3**0.5), rel=1e-4)


def test_identical_runs_leave_the_binomial_error_of_the_test_set():
    found = interval([(ROWS, ones(0, 20))] * 3)
    # √(0.2 × 0.8 / 100) is 0.04, and t is 1.9842 at 99 degrees of freedom.
    assert (found.mean, found.margin) == pytest.approx((0.2, 1.9842 * 0.04), rel=1e-4)


def test_both_sources_of_variance_add_up():
    found = interval([(ROWS, ones(0, 20)), (ROWS[::-1], ones(0, 28)[::-1])])
    # Between runs: 0.04² = 0.0016. Shared: (0.2 − 0.2 × 0.28) / 100 = 0.00144. Satterthwaite
    # gives 0.00304² / (0.0016² / 1 + 0.00144² / 99) = 3.581 degrees, at which t is 2.910.
    assert (found.mean, found.margin) == pytest.approx((0.24, 2.910 * 0.00304**0.5), rel=2e-3)


def test_no_difference_on_any_example_is_not_certainty():
    assert interval([(ROWS, ones(0, 0))] * 2) == Interval(0.0, 0.03)


def test_one_run_has_no_margin():
    assert interval([(ROWS, ones(0, 20))]) == Interval(0.2, math.inf)


@pytest.mark.parametrize(("by_fold", "by_example"), [(0.1, 0.0), (0.0, 1.0), (0.05, 0.5)])
def test_it_covers_the_truth_under_crossed_effects(by_fold, by_example):
    rng, rows, folds, trials = np.random.default_rng(0), np.arange(200), 5, 600
    covered = 0
    for _ in range(trials):
        effects = rng.normal(0, by_fold, (folds, 1)) + rng.normal(0, by_example, len(rows))
        values = 0.3 + effects + rng.normal(0, 0.5, effects.shape)
        found = interval([(rows, run) for run in values])
        covered += found.low <= 0.3 <= found.high
    assert 0.92 <= covered / trials <= 0.98


@pytest.mark.parametrize(
    ("mean", "verdict"),
    [(2, "helped"), (-2, "hurt"), (1, "no clear difference"), (-1, "no clear difference")],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(mean, verdict):
    assert Interval(mean, 1).verdict == verdict


def test_examples_of_one_group_count_once():
    single = interval([(ROWS, ones(0, 20)), (ROWS, ones(0, 28))])
    fourfold = interval([(ROWS.repeat(4), ones(0, n).repeat(4)) for n in (20, 28)])
    assert (fourfold.mean, fourfold.margin) == pytest.approx((single.mean, single.margin))


def test_folds_that_agree_have_the_binomial_error_widened_for_shared_training():
    found = interval([(ROWS + 100 * n, ones(0, 20)) for n in range(4)], cross_validated=True)
    assert found.margin == pytest.approx(1.966 * (0.2 * 0.8 / 399 * 4 / 3) ** 0.5, rel=1e-3)


def test_each_example_counts_once_in_folds_of_any_size():
    runs = [(ROWS[:10], np.ones(10)), (ROWS[10:], np.zeros(90))]
    assert interval(runs, cross_validated=True).mean == pytest.approx(0.1)


@pytest.mark.parametrize(("gain", "luck", "least", "most"), [(0.2, 0, 0.8, 1), (0, 0.1, 0, 0.09)])
def test_cross_validation_sees_a_gap_and_not_the_luck_of_runs(gain, luck, least, most):
    random, called = np.random.default_rng(0), []
    for _ in range(400):
        rates = np.array([[0.3], [0.3 - gain]]) + random.normal(0, luck, (2, 5))
        control, ours = 1.0 * (random.random((2, 5, 20)) < rates[..., None])
        runs = list(zip(ROWS.reshape(5, 20), control - ours, strict=True))
        called.append(interval(runs, cross_validated=True).verdict != "no clear difference")
    assert least <= np.mean(called) <= most


def test_a_rare_class_limits_what_could_have_been_seen():
    assert interval([(ROWS, ones(0, 0))] * 2, fewest=12).margin == 0.25
