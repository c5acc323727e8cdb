"""What `compare --data` hands back, and what it says of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import lit_pretrain
from lit_pretrain.runs.files import read_json
from lit_pretrain.study import command as study_command
from lit_pretrain.study.design import own_methods
from lit_pretrain.study.execution import worker

RIVALS = "--methods=[extra-trees, logistic-regression]"


def rings(count, seed=0):
    """No line parts its classes."""
    rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 2)), columns=["a", "b"])
    distance = np.hypot(rows.a, rows.b)
    return rows.assign(label=np.where(distance > distance.median(), "outer", "inner"))


@pytest.fixture
def study(command, monkeypatch):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 10)
    monkeypatch.setattr("lit_pretrain.rivals.shipped.TREES", 30)

    def run(table, *flags, out="study", report=False):
        table.to_csv("data.csv", index=False)
        with monkeypatch.context() as patch:
            if not report:
                patch.setattr(study_command, "write_report", lambda _, __, path: path.touch())
            run = command("compare", "--data=data.csv", "--workers=1", f"--out={out}", *flags)
        assert run.status == 0, run.err
        run.study = lit_pretrain.Study(out)
        run.verdict = " ".join(run.study.verdict.split())
        return run

    return run


@pytest.fixture
def trained_on(monkeypatch):
    """The number of labels that each model was given."""
    counts, record = [], worker._record

    def counting(request, scores_of, data, network):
        counts.append(len(data.split("train")))
        return record(request, scores_of, data, network)

    monkeypatch.setattr(worker, "_record", counting)
    return counts


def test_a_rival_that_wins_is_handed_back_with_its_error(study, trained_on, command):
    run, new = study(rings(60), RIVALS, report=True), rings(2000, 1)
    assert sorted(trained_on) == [20] * 5 + [48] * 10 + [60] and set(run.study.results.labels) == {
        48
    }
    stated = read_json(Path("study/best/metrics.json"))
    error, low, high = (stated[f"test_error{end}"] for end in ("", "_low", "_high"))
    assert run.verdict.startswith(
        "Use best/, which is extra-trees, trained on all 60 labels. On new examples like these, "
        f"expect {error:.1%} error (95% interval: {low:.1%} to {high:.1%}). Always guessing one "
        "class has 50.0%."
    )
    assert low < (run.study.predict(new).prediction != new.label).mean() < high < 0.35
    page = (report := Path("study/report.html")).read_text(encoding="utf-8")
    assert '<section id="verdict">\n<p class="headline answer">Use best/' in page
    assert "Test error against number of labels" not in page
    report.unlink()
    command("compare", "--config=study/config.yaml", "--out=study")
    assert report.read_text(encoding="utf-8") == page


def test_test_data_scores_the_refit_and_decides_nothing(study, trained_on, same, command):
    test, runs = rings(200, 1), []
    for out, labels in {"true": test.label, "turned": test.label.to_numpy()[::-1]}.items():
        test.assign(label=labels).to_csv(f"{out}.csv", index=False)
        runs.append(study(rings(60), RIVALS, f"--test={out}.csv", out=out))
    assert trained_on[:11] == [48] * 10 + [60] and same(*(run.study.best for run in runs))
    error = (runs[0].study.predict(test).prediction != test.label).mean()
    assert read_json(Path("true/best/metrics.json"))["test_error"] == pytest.approx(error)
    assert f"test_error: {error:.7g} " in command("test", "--config=true/best/config.yaml").out


def test_a_recipe_that_stops_early_keeps_its_validation_data(study, trained_on):
    flags = "--methods=[strong-scratch, extra-trees]", "--recipes.strong.callbacks=[Rollback]"
    run = study(rings(60), *flags, "--folds=3")
    assert set(run.study.results.labels) == {trained_on[0]} == {32} and max(trained_on) > 32
    assert "all 60 labels" in run.verdict and "gives about 8 to validation" in run.verdict


def test_a_class_with_one_label_is_learned_but_not_estimated(study):
    lone = pd.DataFrame({"a": [9.0], "b": [9.0], "label": ["far"]})
    run = study(pd.concat([rings(40), lone]), RIVALS)
    assert (
        "The error on far can't be estimated" in run.verdict and "Each of 40 labels" in run.verdict
    )
    assert "Beware" not in run.verdict
    assert list(run.study.predict(lone).prediction) == ["far"]


def test_an_estimate_from_a_small_budget_says_so(study):
    verdict = study(rings(100), "--methods=[extra-trees]", "--labels=[10]", "--folds=2").verdict
    assert "all 100 labels" in verdict and "That was measured with 10 labels" in verdict


def test_with_test_data_a_few_groups_take_turns(study):
    rings(20, 1).assign(site=9).to_csv("test.csv", index=False)
    flags = "--methods=[extra-trees]", "--test=test.csv", "--group=site"
    run = study(rings(60).assign(site=np.arange(60) % 4), *flags)
    assert list(run.study.results.labels) == [45] * 5 and "under ± 300.00" in run.verdict


def test_a_users_rival_that_cannot_be_stored_is_named_and_passed_over(study):
    run = study(rings(60), RIVALS, "--methods.extra-trees={stages: [rival: own_parts.Kernel]}")
    assert "Use best/, which is logistic-regression" in run.verdict
    assert "extra-trees won, with" in run.verdict and "best/ is the best that can" in run.verdict
    assert read_json(Path("study/best/metrics.json"))["test_error"] > 0.3


def test_a_hopeless_method_is_dropped_after_two_folds(study, command):
    run = study(rings(200), RIVALS, "--drop_after=2", report=True)
    assert dict(run.study.results.method.value_counts()) == {
        "extra-trees": 5,
        "logistic-regression": 2,
    }
    assert "(dropped)" in run.verdict and "Dropped after 2 folds" in run.verdict
    assert run.study.contrast("extra-trees", "logistic-regression").verdict == "helped"
    Path("study/report.html").unlink()
    again = command("compare", "--config=study/config.yaml", "--out=study")
    assert "from the stored stages" in again.out


@pytest.mark.parametrize(
    ("flags", "methods"),
    [
        (["--effort=quick"], 2),
        ([], 6),
        (["--effort", "thorough"], 10),
        (["--effort=quick", "--methods=[gradient-boosting]"], 1),
    ],
)
def test_the_effort_or_the_names_decide_the_methods(command, flags, methods):
    rings(40).to_csv("data.csv", index=False)
    assert command("compare", "--data=data.csv", "--out=study", "--plan-only", *flags).status == 0
    assert len(yaml.safe_load(Path("study/config.yaml").read_text())["methods"]) == methods


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--effort=quick"], "steers the study that --data proposes"),
        (["--data=data.csv", "--effort=most"], "effort"),
        (["--data=data.csv", "--backbone=resnet18"], "--backbone needs images"),
        (["--data=data.csv", "--backbone-weights=w.pt"], "needs the model's name"),
    ],
)
def test_a_flag_without_a_meaning_is_refused(command, flags, message):
    rings(40).to_csv("data.csv", index=False)
    assert message in command("compare", *flags).err


def test_a_backbone_from_a_file_is_probed_tuned_and_judged(command, tiny_weights, monkeypatch):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 2)
    monkeypatch.setattr("lit_pretrain.study.design.backbone_methods.size_for", lambda *_: 32)
    labels = np.arange(24) % 2
    pixels = np.random.default_rng(0).integers(100, size=(24, 60, 80, 3), dtype=np.uint8)
    pixels[np.arange(24), :, :, labels] += 150
    study = lit_pretrain.compare(
        pixels, labels, backbone="test_resnet", backbone_weights=tiny_weights("test_resnet"),
        methods=["backbone-probe", "backbone-finetune", "strong-scratch"], turns=True, crop=0.8,
        folds=2, workers=1, out="study",
        **{"recipes.backbone.steps": 2, "recipes.backbone.epochs": 1, "recipes.strong.epochs": 1},
    )  # fmt: skip
    assert "With 12 labels, outside weights" in study.verdict and not study.results.failure.any()
    assert study.best.input_shape == (3, 60, 80) and "turns" in study.best.symmetries
    tuned = yaml.safe_load(Path("study/config.yaml").read_text())["networks"]["tuned-backbone"]
    assert tuned["preprocessing"][0]["init_args"]["size"] == [53, 71]
    assert study.best.layers["backbone"].resize.crop == 0.8
    assert list(study.predict(pixels).prediction) == list(labels)
    assert command("fit", "--config=study/best/config.yaml", "--out=again").status == 0
    again, best = lit_pretrain.load("again"), study.best.forget_calibration()
    torch.testing.assert_close(again.state_dict(), best.state_dict(), atol=1e-4, rtol=1e-4)
