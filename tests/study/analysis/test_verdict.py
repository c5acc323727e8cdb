from dataclasses import replace

import numpy as np
import pytest

from lit_pretrain.study.analysis import verdict
from lit_pretrain.study.analysis.basis import basis
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.planning.graph import Graph

ROWS = np.arange(100)


@pytest.fixture
def findings(tiny_study):
    """Findings in which each named method has (validation error, test mistakes in 100)."""

    def make(folds=2, failed=(), **errors):
        base = tiny_study.graph
        kinds = {name: "pretrained" if name.startswith("pre") else "scratch" for name in errors}
        methods = {name: base.design.methods[kind] for name, kind in kinds.items()}
        plain = {name: base.config["methods"][kind] for name, kind in kinds.items()}
        design = replace(base.design, labels=[30], folds=folds, methods=methods)
        graph = Graph(design, base.config | {"methods": plain}, 0)

        def result(cell):
            stage, (val, wrong) = cell.candidates[30], errors[cell.method]
            if (cell.method, cell.fold) in failed:
                return Result(cell, stage, "It diverged.")
            return Result(cell, stage, val_error=val, units=ROWS, losses=wrong > ROWS)

        return Findings(graph, [result(cell) for cell in graph.cells])

    return make


def sentences(findings):
    return [sentence for _, sentence in verdict.headlines(findings)]


def test_helped(findings):
    assert sentences(findings(scratch=(0.3, 30), pretrained=(0.1, 10))) == [
        "With 30 labels, unlabelled data helped. The best method with it, pretrained, had 10.00% "
        "test error, and the best control, scratch, had 30.00%. "
        "The gain is +20.00 points (+12.06 to +27.94)."
    ]


@pytest.mark.parametrize(
    ("plain", "corrected", "ending"),
    [
        (12, 30, "had 12.00%. The gain is +2.00"),
        (30, 12, "had 12.00%, after allowing for the luck of being chosen. The gain is +2.00"),
        (1, 9, "had 9.00%, after allowing for the luck of being chosen. The gain is -1.00"),
    ],
)
def test_the_correction_for_luck_can_undo_a_verdict_but_not_make_one(
    findings, plain, corrected, ending
):
    found = findings(scratch=(0.3, plain), pretrained=(0.1, 10))

    def fairly_tested(arms):
        if (arm := found.selection.best(arms)) is None or arm.treated:
            return arm
        return replace(arm, results=[replace(r, losses=corrected > ROWS) for r in arm.results])

    found.selection.fairly_tested = fairly_tested
    [text] = sentences(found)
    assert "no clear difference" in text and ending in text


def test_hurt(findings):
    [text] = sentences(findings(scratch=(0.1, 10), pretrained=(0.3, 30)))
    assert "unlabelled data hurt." in text and "-20.00 points (-27.94 to -12.06)" in text


def test_losing_to_another_network_is_not_put_down_to_the_data(findings):
    found = findings(scratch=(0.1, 10), pretrained=(0.3, 30))
    found.arms[0] = replace(found.arms[0], network="another")
    assert "unlabelled data didn't give the best model." in sentences(found)[0]


def test_no_clear_difference_names_the_smallest_visible_gain(findings):
    [text] = sentences(findings(scratch=(0.1, 11), pretrained=(0.1, 10)))
    assert "unlabelled data made no clear difference." in text
    assert "A gain under 3.00 points could not have been seen." in text


def test_one_fold_claims_nothing(findings):
    found = findings(folds=1, scratch=(0.9, 90), pretrained=(0.1, 10))
    [text] = sentences(found)
    assert "no clear difference" in text and "two folds or more" in text
    assert verdict.error_table(found)["30 labels"].tolist() == ["90.00", "10.00"]
    assert "over 1 fold." in basis(found)


def test_the_headline_and_the_best_model_are_chosen_on_validation(findings):
    found = findings(a=(0.3, 40), b=(0.4, 5), pre_a=(0.2, 1), pre_b=(0.1, 50))
    [headline] = found.questions[0].comparisons
    assert (headline.arm.name, headline.control.name) == ("pre_b", "a")
    assert found.best_result().cell.method == "pre_b"


def test_failed_runs_are_counted(findings):
    found = findings(folds=3, failed=[("pretrained", 1)], scratch=(0.3, 30), pretrained=(0.1, 10))
    assert sentences(found)[0].endswith("Failed runs leave out 1 of 3 pairs.")
    assert verdict.error_table(found)["30 labels"]["pretrained"].endswith("(1 failed)")
    assert "1 of the runs failed" in basis(found)


def test_without_a_control_there_is_no_verdict(findings):
    found = findings(pretrained=(0.1, 10))
    assert sentences(found)[0].startswith("There is no verdict")
    assert "45 labels went to validation" in basis(found)


def test_failures_never_count_for_the_treatment(findings):
    failed = [("a", 0), ("pre_a", 0)]
    found = findings(
        folds=3, failed=failed, a=(0.2, 20), b=(0.3, 30), pre_a=(0.1, 10), pre_b=(0.15, 15)
    )
    [headline] = found.questions[0].comparisons
    assert (headline.arm.name, headline.control.name) == ("pre_b", "a")
