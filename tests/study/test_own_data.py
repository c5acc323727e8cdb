"""`compare --data PATH`, with the proposed studies cut to few steps."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

import lit_pretrain
from lit_pretrain import rivals
from lit_pretrain.layers import Backbone
from lit_pretrain.layers.backbones import hub
from lit_pretrain.runs.files import read_json
from lit_pretrain.study import command as study_command
from lit_pretrain.study.design import own_methods, own_networks

FEW = "--methods=[strong-scratch, logistic-regression]"


def noise(count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 10))).add_prefix("x")


@pytest.fixture
def study(command, monkeypatch):
    monkeypatch.setattr(own_methods, "FEWEST_UPDATES", 30)
    monkeypatch.setattr(own_methods, "FEWEST_EPOCHS", 1)
    monkeypatch.setattr(own_networks, "PRETRAINING_UPDATES", {"dense": 1, "convolutional": 1})

    def run(data, *flags, report=False):
        if not report:  # It is slow to draw.
            monkeypatch.setattr(study_command, "write_report", lambda _, __, path: path.touch())
        if isinstance(data, pd.DataFrame):
            data.to_csv("data.csv", index=False)
        path = "data.csv" if isinstance(data, pd.DataFrame) else data
        run = command("compare", "--data", path, "--workers=1", "--folds=3", "--out=study", *flags)
        assert run.status == 0, run.err
        run.text = " ".join(run.out.split())
        if Path("study/results.csv").exists():
            run.errors = pd.read_csv("study/results.csv").groupby("method").test_error.mean()
            run.page = Path("study/report.html").read_text(encoding="utf-8")
        return run

    return run


def test_a_table_gets_a_plan_a_verdict_and_a_model_that_predicts(study, command):
    table = noise(150).assign(ref=[f"=R{n}" for n in range(150)], site=np.resize(["n", "s"], 150))
    table["label"] = np.where(table.x0 + table.x1 > 0, "=bad()", "<b>fêlé")
    table.loc[120:, "label"] = None
    run = study(table, report=True)
    for fact in (
        "120 labelled, 30 unlabelled",
        "Left out, as IDs: ref",
        "Categories: site (2)",
        "Expected: About",
        "The best rival",
        "Each of 120 labels is tested once",
        "assume independent examples",
    ):
        assert fact in run.text
    assert set(run.errors.index) == {
        "strong-scratch",
        "strong-pretrained",
        "probe",
        "random-probe",
        "extra-trees",
        "logistic-regression",
    }
    assert run.errors["logistic-regression"] < 0.15 and run.errors["strong-scratch"] < 0.4
    assert "<b>fêlé" not in run.page and "&lt;b&gt;fêlé" in run.page
    by_class = run.page.partition('id="classes"')[2]
    assert sum(map(int, re.findall(r"<small>\d+ of (\d+)</small>", by_class))) == 120
    refit = yaml.safe_load(Path("study/best/config.yaml").read_text())["data"]["init_args"]
    assert (refit["labels"], refit["fold"], refit["folds"]) == ("all", 3, 3)
    assert 0 < read_json(Path("study/best/metrics.json"))["test_error"] < 0.5

    table.drop(columns="label").iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    assert command("predict", "study/best", "--data=new.csv", "--to=answers.csv").status == 0
    answers = pd.read_csv("answers.csv")
    assert list(answers) == [
        "input",
        "prediction",
        "probability",
        "probability_<b>fêlé",
        "probability_=bad()",
        "unsure",
        "unfamiliar",
    ]
    assert answers.input[7] == "'=R7" and set(answers.prediction) == {"'=bad()", "<b>fêlé"}
    raw = torch.tensor(table.iloc[:, :10].assign(site=np.arange(150) % 2).to_numpy()).float()
    expected = lit_pretrain.load("study/best")(raw).softmax(1).detach()
    np.testing.assert_allclose(answers.iloc[:, 3:5], expected, atol=1e-5)
    assert "already complete" in command("compare", "--config=study/config.yaml", "--out=study").out


def test_grouped_near_copies_with_random_labels_look_no_better_than_chance(study):
    parts = np.repeat(np.arange(60), 5)
    table = noise(60).loc[parts].reset_index(drop=True) + 0.03 * noise(300, 1)
    table["label"] = np.resize(["a", "b"], 60)[parts]
    run = study(table, "--methods=[strong-scratch, gradient-boosting]")
    assert run.errors.min() > 0.35 and "isn't clearly better" in run.text
    assert "near-copies, which stay with their originals: 240." in run.text
    assert "example 2 is a copy or near-copy of 1." in run.text


def test_repeated_subjects_with_random_labels_look_no_better_than_chance(study):
    who = np.random.default_rng(0).permutation(360) // 6
    table = noise(60).loc[who].reset_index(drop=True) + 0.35 * noise(360, 1)
    table = table.assign(patient_id=who, label=np.resize(["a", "b"], 60)[who])
    run = study(table, "--methods=[strong-scratch, gradient-boosting]", report=True)
    assert run.errors.min() > 0.35 and "isn't clearly better" in run.text
    assert run.text.count("--group none") == 2 and "--group none" in run.page


def test_a_time_series_with_unrelated_labels_looks_no_better_than_chance(study):
    table = noise(400).ewm(alpha=0.03, adjust=False).mean()
    table["label"] = np.where(table.pop("x0").diff(20).fillna(0) > 0, "up", "down")
    table["date"] = pd.date_range("2023-01-01", periods=400)
    run = study(table, "--methods=[strong-scratch, gradient-boosting]")
    assert run.errors.min() > 0.3 and "isn't clearly better" in run.text
    assert run.text.count("split in blocks of time, by date") == 2


def test_narrow_deep_images_are_stretched_for_the_eye(study):
    for n in range(20):
        Path(f"scans/{n % 2}").mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(n).integers(1000, 1100, (8, 8), dtype=np.uint16)
        Image.fromarray(values).save(f"scans/{n % 2}/{n}.tif")
    study("scans", "--plan-only", "--backbone=none")
    assert np.quantile(Image.open("study/examples.png"), 0.5) > 100


@pytest.mark.parametrize("name", ["id", "serial"])
def test_an_id_that_sorts_the_label_is_left_out(study, name):
    table = noise(120).assign(**{name: np.arange(120) * 7 + 100}, label=np.repeat(["a", "b"], 60))
    run = study(table, FEW)
    assert f"as IDs: {name}" in run.text and run.errors.min() > 0.35


def test_a_column_that_gives_the_label_away_is_flagged_in_the_plan_and_the_verdict(study):
    label = np.resize([0, 1], 90)
    run = study(
        noise(90).assign(refund=label * 10 + noise(90, 1).x0, label=label), FEW, report=True
    )
    assert (
        run.text.count("The column refund alone predicts") == 2
        and "column x0 alone" not in run.text
    )
    assert "The column refund alone predicts" in run.page


def test_with_nineteen_in_twenty_of_one_class_noise_scores_as_chance(study):
    run = study(noise(400).assign(label=["rare"] * 20 + ["usual"] * 380), FEW)
    assert run.errors.min() > 0.3 and "The error is balanced" in run.text
    assert "one class has 50.0%. The model isn't clearly" in run.text


def test_a_rare_class_that_can_be_told_is_found(study):
    table = noise(400).assign(label=["rare"] * 20 + ["usual"] * 380)
    table.iloc[:20, :10] += 1.2
    assert study(table, FEW).errors.max() < 0.2


def test_probabilities_are_at_the_real_shares_and_the_prediction_serves_the_metric(study):
    def patients(count, seed):
        is_sick = np.arange(count) % 16 == 0
        return noise(count, seed).iloc[:, :3].add(0.7 * is_sick, axis=0), is_sick

    (table, is_sick), (new, is_sick_too) = patients(640, 0), patients(3200, 1)
    study(table.assign(label=np.where(is_sick, "sick", "well")), "--methods=[strong-scratch]")
    answers = lit_pretrain.Study("study").predict(new)
    assert answers.probability_sick.mean() == pytest.approx(1 / 16, abs=0.015)
    assert (answers.prediction[is_sick_too] == "sick").mean() > 0.5
    logits = lit_pretrain.load("study/best")(torch.tensor(new.to_numpy()))
    np.testing.assert_allclose(
        logits.softmax(1)[:, 0].detach(), answers.probability_sick, atol=1e-6
    )


def test_a_quantity_gets_a_linear_head_and_answers_in_its_own_units(study, command):
    table = noise(150)
    table["price"] = 1000 + 50 * (table.x0 + table.x1)
    run = study(
        table,
        "--label=price",
        "--methods=[strong-scratch, probe, ridge-regression]",
        "--recipes.strong.steps=100",
        report=True,
    )
    assert run.errors["ridge-regression"] < 0.01 and run.errors["strong-scratch"] < 0.3
    assert "1 − R²" in run.text and 'id="classes"' not in run.page
    command("predict", "study/best", "--data=data.csv", "--to=answers.csv")
    answers = pd.read_csv("answers.csv")
    assert (
        list(answers)[:2] == ["input", "prediction"]
        and (answers.prediction - table.price).std() < 35
    )


@pytest.fixture
def photos(command):
    random = np.random.default_rng(0)
    for n in range(36):
        pixels = random.integers(100, size=(20, 30, 3), dtype=np.uint8)
        pixels[:, :, n % 2] += 150
        Path(f"photos/{'ab'[n % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"photos/{'ab'[n % 2]}/part{n // 4}_{n}.png")
    np.save("digits.npy", random.integers(256, size=(20, 28, 28), dtype=np.uint8))
    return "photos"


def test_images_with_groups_and_a_source_are_set_against_a_backbone(
    study, photos, monkeypatch, tiny_weights
):
    monkeypatch.setattr(hub, "weights_file", tiny_weights)
    monkeypatch.setattr(
        rivals.ImageNetProbe, "layers", lambda _: {"net": Backbone("test_resnet", size=16)}
    )
    flags = "--source=digits.npy", r"--group=part\d+", "--image-size=12", "--recipes.strong.steps=3"
    run = study(photos, *flags, "--methods=[strong-scratch, llr, imagenet-probe]", report=True)
    assert "12 wide and 8 high, in colour" in run.text and "is the intervals' unit" in run.text
    assert run.errors["imagenet-probe"] == 0 and "weren't tried" not in run.text
    assert Image.open("study/examples.png").width > 300
    assert "Network convolutional: conv1 (32×4×6)" in run.text
    page = Path("study/report.html").read_text(encoding="utf-8")
    assert "<dt>convolutional</dt><dd>conv1 (32×4×6)" in page and "Row by row: a, b, a, b" in page
    assert lit_pretrain.load("study/best").input_shape == (3, 8, 12)


def test_without_a_backbone_the_verdict_says_what_was_not_tried(study, photos):
    run = study(photos, "--methods=[logistic-regression]")
    assert "Outside weights weren't tried" in run.text


def test_the_plan_alone_saves_a_config_without_flips_that_pretrains_large_images_on_patches(
    study, photos
):
    run = study(photos, "--image-size=128", "--plan-only", "--backbone=none")
    config = yaml.safe_load(Path("study/config.yaml").read_text())
    assert "To run it" in run.text and not Path("study/stages").exists()
    assert config["networks"]["convolutional"]["layers"]["conv1"]["patches"]["size"] < 40
    assert not config["recipes"]["strong"]["model"]["init_args"]["augmentation"]["flip"]


def test_fine_tuning_on_another_file_keeps_the_pretrained_runs_categories(command):
    noise(60).assign(site=np.resize(["a", "b", "c"], 60)).to_csv("many.csv", index=False)
    noise(60, 1).assign(site=np.resize(["c", "z"], 60), label=np.resize([0, 1], 60)).to_csv(
        "few.csv", index=False
    )
    layer = {"class_path": "Dense", "init_args": {"size": 4, "visible": "Gaussian"}}
    pretrain = {
        "model": {"class_path": "Pretrainer", "init_args": {"layers": {"h1": {"layer": layer}}}}
    }
    assert (run := command("fit", pretrain, "--data", "many.csv", "--out=first")).status == 0, (
        run.err
    )
    tune = "--model=FineTuner", "--model.pretrained=first", "--trainer.max_epochs=1"
    assert (run := command("fit", *tune, "--data", "few.csv", "--out=second")).status == 0, run.err
    assert lit_pretrain.load("second").input_format.inputs[-1].categories == ["a", "b", "c"]
    assert command("test", "--config=second/config.yaml").out.splitlines()[0] in run.out
    run = command("predict", "first", "--data=few.csv", "--to=features.npy")
    assert run.status == 0 and "an unknown category: 30." in run.err
    assert np.load("features.npy").shape == (60, 4)
    assert "gives features" in command("predict", "first", "--data=few.csv", "--to=x.csv").err
    for name, message in ("many.csv", "is the data itself"), ("few.csv", "the run's data"):
        assert message in command("predict", "second", "--data=many.csv", f"--to={name}").err
