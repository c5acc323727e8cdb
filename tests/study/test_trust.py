"""Calibration, cautions, suspect labels, the forecast and a second round."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits

import lit_pretrain
from lit_pretrain.layers import Cautious
from lit_pretrain.runs.files import read_json
from lit_pretrain.study import command as study_command
from lit_pretrain.study.design import own_methods, own_networks
from lit_pretrain.study.execution import worker

pytestmark = pytest.mark.usefixtures("command")


def rows_of(count, seed, apart=1.5):
    """Three classes, and columns that go together in pairs."""
    random = np.random.default_rng(seed)
    kinds = random.integers(3, size=count)
    values = random.normal(size=(count, 3)) + apart * np.eye(3)[kinds]
    values = np.hstack([values, values + 0.1 * random.normal(size=(count, 3))])
    return pd.DataFrame(values).add_prefix("x").assign(label=np.array(["=a", "b", "<i>"])[kinds])


def prices(count, seed):
    """The misses grow with the value."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.uniform(1, 10, size=(count, 5))).add_prefix("x")
    return rows.assign(label=rows.x0 * (10 + random.normal(size=count)))


def study_of(rows, out, method="logistic-regression", **options):
    return lit_pretrain.compare(rows, methods=[method], workers=1, folds=4, out=out, **options)


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lit_pretrain.rivals.shipped.TREES", 30)
        return study_of(rows_of(600, 0), tmp_path_factory.mktemp("trees"), "extra-trees")


@pytest.fixture(scope="module")
def quantity(tmp_path_factory):
    rows = prices(400, 0)
    rows.loc[7, "label"] *= 10 / rows.x0[7] + 1
    return study_of(rows, tmp_path_factory.mktemp("quantity"), "ridge-regression")


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(study_command, "write_report", lambda _, __, path: path.touch())


def test_a_shy_models_probabilities_come_true(no_report):
    """Label smoothing of a half keeps every probability under two thirds."""
    flags = {"recipes.strong.model.label_smoothing": 0.5, "recipes.strong.steps": 150}
    study = study_of(rows_of(400, 0, apart=2.5), "shy", "strong-scratch", **flags)
    new = rows_of(3000, 1, apart=2.5)
    answers = study.predict(new)
    accuracy = (answers.prediction == new.label).mean()
    assert accuracy > 0.85 and abs(answers.probability.mean() - accuracy) < 0.04
    assert study.best.sharpness > 2


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_one_calibration_suits_folds_that_chose_other_penalties(no_report, seed):
    digits = load_digits(as_frame=True).frame.rename(columns={"target": "label"})
    digits = digits.sample(frac=1, random_state=seed)
    answers = study_of(digits[:80], "digits", task="classes").predict(digits[80:])
    assert abs(answers.probability.mean() - (answers.prediction == digits.label[80:]).mean()) < 0.1


def test_unsure_answers_are_the_ones_that_err(trees):
    answers = trees.predict(new := rows_of(3000, 1))
    wrong = (answers.prediction != new.label).groupby(answers.unsure).mean()
    assert answers.unsure.equals(answers.probability < 0.8) and wrong[False] < 0.2 < wrong[True]
    assert trees.predict(new, unsure_below=0.5).unsure.equals(answers.probability < 0.5)


def test_rows_whose_columns_dont_belong_together_are_unfamiliar(trees, capsys):
    new = rows_of(1000, 1)
    assert trees.predict(new).unfamiliar.mean() < 0.05 and "Beware" not in capsys.readouterr().err
    assert trees.predict(new.apply(np.random.default_rng(0).permutation)).unfamiliar.mean() > 0.9
    assert "are unlike the training data" in capsys.readouterr().err


def test_junk_in_the_pool_doesnt_become_familiar(no_report):
    junk = rows_of(600, 2).drop(columns="label").apply(np.random.default_rng(0).permutation)
    study = study_of(rows_of(150, 0), "junk", unlabeled=pd.concat([junk[:300], rows_of(300, 3)]))
    assert study.predict(junk[300:]).unfamiliar.mean() > 0.8


def test_the_model_holds_no_training_row(trees):
    rows = trees.best.preprocess(torch.tensor(rows_of(600, 0).iloc[:, :6].to_numpy()))
    kept = torch.cat([own.flatten() for own in trees.best.familiarity.buffers()])
    assert torch.isin(rows, kept).sum(1).max() <= 2  # A column's median is one of its values.


def test_an_interval_covers_nine_in_ten_of_small_and_of_large_values(quantity):
    answers = quantity.predict(new := prices(4000, 1))
    covered = new.label.between(answers.low, answers.high).groupby(new.x0 > 5.5).mean()
    assert covered.between(0.84, 0.97).all() and answers.unsure.mean() < 0.05
    assert quantity.predict(new.assign(x0=14.0)).unsure.all()
    assert list(quantity.predictions.query("suspect").input) == ["8"]
    assert "should hold the true value 90%" in quantity.report.path.read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["trees", "quantity"])
def test_exports_are_calibrated_and_a_flag_adds_the_cautions(kind, request, command):
    study, new = request.getfixturevalue(kind), (rows_of if kind == "trees" else prices)(200, 1)
    new.iloc[:50, 0] *= 4
    answers, inputs = study.predict(new), new.drop(columns="label").to_numpy("float32")
    for name, flags in {"plain.pt2": [], "m.pt2": ["--cautious"], "m.onnx": ["--cautious"]}.items():
        assert command("export", study.folder / "best", f"--to={name}", *flags).status == 0
    plain = torch.export.load("plain.pt2").module()(torch.tensor(inputs))
    ours = answers.filter(regex="^probability_" if kind == "trees" else "prediction")
    np.testing.assert_allclose(plain.softmax(1) if kind == "trees" else plain, ours, atol=1e-4)
    session = onnxruntime.InferenceSession("m.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["outputs"])
    assert names == [own.name for own in session.get_outputs()] == Cautious(study.best).names
    in_torch = torch.export.load("m.pt2").module()(torch.tensor(inputs))
    for outputs in (session.run(None, {"input": inputs}), in_torch):
        np.testing.assert_allclose(outputs[0], plain, atol=1e-4)
        for name, values in zip(names[1:], outputs[1:], strict=True):
            np.testing.assert_allclose(values, answers[name], atol=1e-3)
    assert 0 < answers.unfamiliar.mean() < 1 and 0 < answers.unsure.mean() < 1


def test_further_training_drops_the_calibration(quantity, command):
    prices(60, 2).to_csv("more.csv", index=False)
    flags = f"--model.pretrained={quantity.folder}/best", "--trainer.max_steps=2", "--out=more"
    assert command("fit", "--model=FineTuner", "--data=more.csv", *flags).status == 0
    assert command("predict", "more", "--data=more.csv", "--to=a.csv").status == 0
    assert list(pd.read_csv("a.csv")) == ["input", "prediction"]
    assert "Only a study's best/" in command("export", "more", "--to=m.pt2", "--cautious").err


def test_wrong_labels_are_found_and_right_ones_are_left_alone():
    rows = rows_of(300, 0, apart=3.5)
    assert study_of(rows, "clean").predictions.suspect.sum() <= 1
    flipped = rows.index[::10]
    rows.loc[flipped, "label"] = rows.label[flipped].map({"=a": "b", "b": "<i>", "<i>": "=a"})
    answers = (study := study_of(rows, "flipped")).predictions
    assert list(answers) == ["input", "label", "prediction", "probability", "suspect"]
    assert list(answers.label) == list(rows.label)
    assert answers.suspect[flipped].mean() > 0.85 and answers.suspect.sum() < 36
    assert ",'=a," in Path("flipped/predictions.csv").read_text(encoding="utf-8")
    page = study.report.path.read_text(encoding="utf-8")
    assert f"For {answers.suspect.sum()} labels" in page and "<i>" not in page


def test_with_test_data_every_label_has_an_answer_and_none_of_the_test_calibrates(no_report):
    known, test = rows_of(90, 0), rows_of(60, 1)
    study = study_of(known, "one", test=test)
    other = study_of(known, "two", test=test.assign(label=test.label[::-1].to_numpy()))
    assert len(study.predictions) == 150 and study.predictions.prediction.count() > 145
    assert study.best.sharpness == other.best.sharpness


def test_the_forecast_tells_a_steep_curve_from_a_flat_one(no_report):
    random, falls = np.random.default_rng(0), {}
    wide = pd.DataFrame(random.normal(size=(400, 60))).add_prefix("x")
    tasks = {"steep": wide.assign(label=wide.sum(axis=1) > 0), "flat": rows_of(400, 0, apart=1)}
    for name, rows in tasks.items():
        stated = read_json(study_of(rows, name).folder / "best/metrics.json")
        error, low, high = (
            stated[f"error_with_twice_the_labels{e}"] for e in ("", "_low", "_high")
        )
        assert low < error < high <= stated["test_error_high"]
        falls[name] = 1 - error / stated["test_error"]
        # Relative to the error, it is wider than today's by the next model's luck at least.
        assert 1 - low / error > 1.22 * (1 - stated["test_error_low"] / stated["test_error"])
    assert falls["flat"] < 0.08 and falls["steep"] > 0.2


def test_a_second_round_reuses_pretraining_unless_that_would_leak(no_report, monkeypatch, capsys):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 5)
    monkeypatch.setitem(own_networks.PRETRAINING_UPDATES, "dense", 5)
    pretrained, train = [], worker._train

    def counting(request, place, module, data, trainer):
        pretrained.extend([] if module.supervised else data)
        train(request, place, module, data, trainer)

    monkeypatch.setattr(worker, "_train", counting)
    rows = rows_of(500, 5)

    def round_of(labels, out):
        pretrained.clear()
        study = study_of(rows.assign(label=labels), out, "probe")
        return study.results.drop(columns="seconds"), " ".join(capsys.readouterr().out.split())

    corrected = rows.label[:30].mask(rows.index[:30] < 3, "b")
    assert "Reused: 0 of 4" in round_of(rows.label[:30], "first")[1] and len(pretrained) == 5
    reused, plan = round_of(corrected, "corrected")
    assert "Reused: 4 of 4 pretrainings" in plan and not pretrained
    assert "Reused: 0 of 4" in round_of(rows.label[:36], "more")[1] and len(pretrained) == 5
    monkeypatch.setenv("LIT_PRETRAIN_CACHE", "empty")
    assert round_of(corrected, "afresh")[0].equals(reused) and len(pretrained) == 5


def test_a_misspelt_label_is_named_and_a_numbered_one_is_not(no_report):
    rows = rows_of(60, 0).replace({"=a": "scratches", "b": "class 1"})
    rows.loc[[4, 9], "label"] = "scrathces", "class 11"
    verdict = " ".join(study_of(rows, "slip").verdict.split())
    assert (
        "The label scrathces, of 5, is a class of its own. If it is a slip for scratches" in verdict
    )
    assert verdict.count("a slip") == 1
