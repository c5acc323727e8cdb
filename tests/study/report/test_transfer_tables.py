import io
import math

import pandas as pd
import pytest

from lit_pretrain.study.report import transfer_tables as white

A, B, C = "01 → 23", "23 → 01", "45 → 67"
SIDES = {A: ("0 1", "2 3"), B: ("2 3", "0 1"), C: ("4 5", "6 7")}
FAILED = math.nan
CELL = ("method", "network", "labels", "source", "target", "fold")

# The test errors of two folds, for transitions A, B and C.
ERRORS = {
    ("llr", "wide", 100): [(0.1, 0.3), (0.5, 0.7), (0.1, 0.2)],  # +50%, −50% and a tie
    ("dbn", "wide", 100): [(0.4, 0.4), (0.4, 0.4), (0.15, 0.15)],
    ("llr", "wide", 1500): [(0.1, 0.1), (0.0, 0.0), (0.01, 0.05)],  # −∞, a tie and +70%
    ("dbn", "wide", 1500): [(0.0, 0.0), (0.0, 0.0), (0.1, 0.1)],
    ("llr", "deep", 100): [(0.3, FAILED), (FAILED, FAILED), (0.6, 0.6)],  # +25%, failed, −20%
    ("dbn", "deep", 100): [(0.4, 0.1), (0.4, 0.4), (0.5, 0.5)],
    ("llr", "deep", 1500): [(0.1, 0.1)] * 3,
    ("dbn", "deep", 1500): [(FAILED, FAILED)] * 3,
    ("linear", "pixels", 100): [(0.5, 0.5)] * 3,
    ("linear", "pixels", 1500): [(0.2, 0.2)] * 3,
}


@pytest.fixture(params=["in memory", "saved"])
def results(request):
    frame = pd.DataFrame(
        [
            (*arm, *SIDES[transition], fold, error, 0.1)
            for arm, transitions in ERRORS.items()
            for transition, folds in zip(SIDES, transitions, strict=True)
            for fold, error in enumerate(folds)
        ],
        columns=[*CELL, "test_error", "train_error"],
    )
    return (
        pd.read_csv(io.StringIO(frame.to_csv(index=False))) if request.param == "saved" else frame
    )


def assert_table(table, wide, deep, rows=(100, 1500)):
    assert list(table.index) == list(rows)
    assert list(table.columns) == ["wide", "deep"]
    assert list(table["wide"]) == pytest.approx(wide, nan_ok=True)
    assert list(table["deep"]) == pytest.approx(deep, nan_ok=True)


def test_a_tie_is_no_improvement_and_a_failure_is_no_loss(results):
    assert_table(white.share_improved(results, "llr", "dbn"), [1 / 3, 1 / 3], [1 / 2, FAILED])
    # Here rounding alone puts the method's 0.15 below the control's.
    assert white.share_improved(results, "dbn", "llr").at[100, "wide"] == pytest.approx(1 / 3)


def test_mean_and_deviation_are_over_transitions_with_a_finite_improvement(results):
    assert_table(white.mean_improvement(results, "llr", "dbn"), [0, 0.35], [0.025, FAILED])
    deviation = white.improvement_deviation(results, "llr", "dbn")
    assert_table(deviation, [0.5, 0.7 / math.sqrt(2)], [0.45 / math.sqrt(2), FAILED])


def test_what_is_left_out_is_counted(results):
    assert_table(white.failed_pairs(results, "llr", "dbn"), [0, 0], [3, 6])
    assert_table(white.unbounded_losses(results, "llr", "dbn"), [0, 1], [0, 0])


def test_a_method_with_its_own_network_meets_every_topology(results):
    assert_table(white.share_improved(results, "llr", "linear"), [2 / 3, 1], [1 / 2, 1])
    assert_table(white.share_improved(results, "linear", "llr"), [1 / 3, 0], [1 / 2, 0])


def test_transitions_are_listed_best_first_at_the_nearest_budget(results):
    table = white.improvement_by_transition(results, "llr", "dbn")
    assert_table(table, [0.7, 0, -math.inf], [FAILED] * 3, rows=[C, B, A])
    table = white.improvement_by_transition(results, "llr", "dbn", labels=300)
    assert_table(table, [0.5, 0, -0.5], [0.25, -0.2, FAILED], rows=[A, C, B])


def test_best_and_worst_transitions(results):
    best = white.best_transitions(results, "llr", "dbn").fillna("failed")
    worst = white.worst_transitions(results, "llr", "dbn").fillna("failed")
    assert best.to_dict("list") == {"wide": [A, C], "deep": [A, "failed"]}
    assert worst.to_dict("list") == {"wide": [B, A], "deep": [C, "failed"]}


def test_generalisation_counts_equal_errors_and_not_failures(results):
    table = white.generalisation(results)
    assert list(table.index) == ["llr", "dbn", "linear"]
    assert list(table["share"]) == pytest.approx([14 / 21, 7 / 18, 0])
    assert (list(table["finished"]), list(table["failed"])) == ([21, 18, 12], [3, 6, 0])


def test_longer_class_names_keep_their_spaces(results):
    renamed = results.replace({"source": {"0 1": "cat dog"}})
    assert "cat dog → 2 3" in white.improvement_by_transition(renamed, "llr", "dbn").index
