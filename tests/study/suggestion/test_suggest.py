"""The loop of `suggest`, labelling and `compare`."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lit_pretrain
from lit_pretrain.errors import DataError
from lit_pretrain.runs.files import read_json
from lit_pretrain.study import command as study_command

LINEAR = {"methods": ["logistic-regression"], "workers": 1, "folds": 3}
FLAGS = "--methods=[logistic-regression]", "--workers=1", "--folds=3"


@pytest.fixture(autouse=True)
def no_report(monkeypatch, command):
    monkeypatch.setattr(study_command, "write_report", lambda _, __, path: path.touch())


def blobs(count, classes=3, seed=0):
    random = np.random.default_rng(seed)
    kinds = random.integers(classes, size=count)
    rows = pd.DataFrame(random.normal(size=(count, 6)) + 3 * np.eye(6)[kinds]).add_prefix("x")
    return rows.round(3), pd.Series([f"kind{kind}" for kind in kinds])


def fill(path, truth):
    table = pd.read_csv(path, dtype=str)
    table.assign(label=table.input.map(truth)).to_csv(path, index=False)
    return table


def follow(command, advice, *flags):
    run = command(*shlex.split(advice.out.splitlines()[-1])[1:], *FLAGS, *flags)
    assert run.status == 0, run.err
    return " ".join(run.out.split())


def test_a_table_goes_round_the_loop_by_the_printed_commands(command):
    rows, kinds = blobs(400)
    rows.assign(part_id=[f"=p{n}" for n in rows.index]).to_csv("my pool.csv", index=False)
    truth = {f"'=p{n}": kind for n, kind in kinds.items()}
    advice = command("suggest", "--data", "my pool.csv", "--count=16", "--to=1.csv", "--ignore=x5")
    first = fill("1.csv", truth)
    assert (
        list(first)[:5] == ["input", "label", "picked", "from", "x0"] and first.label.isna().all()
    )
    assert first.picked.value_counts().to_dict() == {"coverage": 12, "random": 4}
    assert list(first.picked[:8]).count("random") == 2
    said = follow(command, advice, "--out=one")
    assert "all 16 labels" in said and "measured on the 4 labels that suggest didn't pick" in said

    advice = command("suggest", "one", "--data", "my pool.csv", "--count=20", "--to=2.csv")
    second = fill("2.csv", truth)
    assert set(second.picked) == {"doubt", "random"} and not set(first.input) & set(second.input)
    said = follow(command, advice, "--out=two")
    assert "all 36 labels" in said and "Left out, as asked: x5" in said
    answers = pd.read_csv("two/predictions.csv")
    assert dict(zip(answers.input, answers.label, strict=True)).items() <= truth.items()

    again = command("suggest", "one", "--data", "my pool.csv", "--count=2", "--to=2.csv")
    assert "--overwrite" in again.err
    assert "list from suggest" in command("compare", "--data=2.csv").err
    assert "run's data" in command("predict", "two/best", "--data=my pool.csv", "--to=1.csv").err


def test_a_pool_that_was_sorted_since_gets_no_wrong_labels(command):
    (rows, kinds), (known, labels) = blobs(200), blobs(30, seed=1)
    rows.to_csv("pool.csv", index=False)
    known.assign(kind=labels).to_csv("known.csv", index=False)
    assert command("compare", "--data=known.csv", "--label=kind", *FLAGS, "--out=one").status == 0
    advice = command("suggest", "one", "--data=pool.csv", "--count=12", "--to=next.csv")
    table = fill("next.csv", {str(row + 1): kind for row, kind in kinds.items()})
    assert "all 42 labels" in follow(command, advice, "--out=two")
    added = pd.read_csv("two/predictions.csv").query("`from` == 'pool.csv'")
    assert sorted(added.input) == sorted(table.input.astype(int))
    assert list(added.label) == list(kinds[added.input - 1])
    rows.sort_values("x0").to_csv("pool.csv", index=False)
    assert "sorted or cut" in command(*shlex.split(advice.out.splitlines()[-1])[1:]).err


def test_images_get_a_sheet_and_no_copy_or_labelled_one_is_suggested(command):
    random = np.random.default_rng(0)
    pictures = random.integers(200, size=(30, 12, 12), dtype="u1")

    def save(name, pixels):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)

    for number, pixels in enumerate(pictures[:12]):
        save(f"set/{'ab'[number % 2]}/{number}.png", pixels)
        save(f"set/unlabeled/copy{number}.png", pixels + (number % 2))
    for number, pixels in enumerate(pictures[12:]):
        save(f"set/unlabeled/<b>{number}.png", pixels)
        save(f"set/unlabeled/<b>{number}.twin.png", pixels + 1)
    assert command("compare", "--data=set", *FLAGS, "--out=one").status == 0
    for study in (["--backbone=none"], ["one"]):
        run = command("suggest", *study, "--data=set", "--count=25", "--to=next.csv")
        names = pd.read_csv("next.csv").input
        assert "Only 18 examples" in run.err
        assert sorted(names.str.extract(r"<b>(\d+)")[0].astype(int)) == list(range(18))
    page = Path("next.html").read_text(encoding="utf-8")
    assert page.count("<img") == 18 and "&lt;b&gt;17" in page and "<b>17" not in page
    fill("next.csv", dict.fromkeys(names[:4], "a"))
    assert "all 16 labels" in follow(command, run, "--out=two")


def test_without_a_network_images_are_compared_by_pixels(command, monkeypatch):
    def silent(name):
        raise lit_pretrain.errors.ConfigError("No answer.")

    monkeypatch.setattr("lit_pretrain.layers.backbones.hub.weights_file", silent)
    np.save("pool.npy", np.random.default_rng(0).integers(256, size=(30, 9, 9), dtype="u1"))
    run = command("suggest", "--data=pool.npy", "--count=4", "--to=next.csv")
    assert "compared by their pixels" in run.err and len(pd.read_csv("next.csv")) == 4


def test_from_python_a_frame_keeps_its_index_and_the_first_picks_find_every_class():
    rows, kinds = blobs(600, classes=6)
    rows, kinds = rows.set_axis(rows.index * 7 + 3), kinds.set_axis(kinds.index * 7 + 3)
    assert kinds[lit_pretrain.suggest(rows, 6, random=0).index].nunique() == 6
    chosen = lit_pretrain.suggest(rows, 24)
    study = lit_pretrain.compare(rows, label_lists=chosen.assign(label=kinds), out="one", **LINEAR)
    assert (study.predict(rows).prediction == kinds).mean() > 0.8
    more = study.suggest(rows, 30)
    assert not set(more.index) & set(chosen.index)
    sure = study.predict(rows).probability
    assert sure[more.index[more.picked == "doubt"]].mean() < sure.mean() - 0.1
    with pytest.raises(DataError, match=r"Every example in .* has a label"):
        lit_pretrain.suggest(rows, 5, kinds)


def test_picked_labels_bias_neither_the_error_nor_the_class_shares():
    """A tenth of the rows are rare. Those that were picked lie on the border, and are half rare."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(6000, 5))).add_prefix("x")
    kinds = pd.Series(np.where(rows.x0 + 0.25 * random.normal(size=6000) > 1.32, "rare", "usual"))
    hard = (rows.x0[200:] - 1.32).abs().nsmallest(200).index
    chosen = pd.DataFrame({"input": [*range(1, 201), *hard + 1]})
    chosen = chosen.assign(label=kinds[chosen.input - 1].to_numpy())
    marked = chosen.assign(picked=["random"] * 200 + ["doubt"] * 200)
    misses = {}
    for name, table in {"marked": marked, "unmarked": chosen}.items():
        study = lit_pretrain.compare(rows, label_lists=table, out=name, time=False, **LINEAR)
        answers, stated = study.predict(rows), read_json(study.folder / "best/metrics.json")
        error = (answers.prediction != kinds).groupby(kinds).mean().mean()
        share = answers.probability_rare.mean() - (kinds == "rare").mean()
        misses[name] = abs(stated["test_error"] - error), abs(share)
    assert misses["marked"][0] < 0.05 < 0.1 < misses["unmarked"][0]
    assert misses["marked"][1] < 0.04


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        (["--count=0", "--to=n.csv"], "--count must be from 1 to 2,000"),
        (["--count=3", "--to=n.csv", "--random=2"], "--random is a share"),
        (["--count=3", "--to=n.xls"], "must end in .csv"),
        (["--count=3", "--to=pool.csv", "--overwrite"], "the data itself"),
        (["--count=3", "--to=n.csv", "--test=pool.csv"], "doesn't take"),
        (["nowhere", "--count=3", "--to=n.csv"], "nowhere doesn't exist"),
    ],
)
def test_faults_are_named(command, flags, fault):
    blobs(20)[0].to_csv("pool.csv", index=False)
    assert fault in command("suggest", "--data=pool.csv", *flags).err
