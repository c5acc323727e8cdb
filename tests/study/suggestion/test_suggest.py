"""The loop of `suggest`, labelling and `compare`."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lit_pretrain
from lit_pretrain.datamodules import Files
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
    assert "all 16 labels" in said and "measured on only 4 labels" in said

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
    assert "The classes so far: a, b." in page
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


def test_a_list_never_labels_an_examples_namesake(command):
    random = np.random.default_rng(0)
    for name in (f"{pool}/day{day}/{n}.png" for pool in "ab" for day in (1, 2) for n in range(9)):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(8, 8), dtype="u1")).save(name)
    flags = "--data=a", "--folders=none", "--backbone=none"
    assert command("suggest", *flags, "--count=8", "--to=next.csv").status == 0
    table = pd.read_csv("next.csv").assign(label=list("xy" * 4))
    table.assign(picked=table.picked.str.title()).to_csv("next.csv", index=False)
    Path("a", table.input[0]).unlink()
    Path("a/moved").mkdir()
    Path("a", table.input[1]).rename(moved := Path("a/moved", Path(table.input[1]).name))
    data = Files("a", label="next.csv", folders="none")
    assert set(data.survey.names.values()) == {f"moved/{moved.name}", *table.input[2:]}
    assert f"skipped: {table.input[0]}." in data.notes[-1]
    with pytest.raises(DataError, match="no longer the example that was suggested"):
        _ = Files("b", label="next.csv", folders="none").survey


def test_an_arrays_list_finds_its_own_array():
    (rows, kinds), others = blobs(60), blobs(60, seed=1)[0].to_numpy()
    known = kinds.where(kinds.index < 20)
    chosen = lit_pretrain.suggest(rows.to_numpy(), 8, known).assign(label=kinds)
    copied = known.fillna(chosen.label)
    for out, y in {"listed": known, "copied too": copied}.items():
        given = {"unlabeled": others, "label_lists": chosen, "out": out}
        answers = lit_pretrain.compare(rows.to_numpy(), y, **given, **LINEAR).predictions
        assert list(answers.label) == list(copied.dropna())


def test_a_shuffled_table_of_words_is_noticed(command):
    rows = pd.DataFrame(np.random.default_rng(0).choice(list("abc"), (80, 8))).add_prefix("kind ")
    rows.to_csv("pool.csv", index=False)
    assert command("suggest", "--data=pool.csv", "--count=10", "--to=next.csv").status == 0
    pd.read_csv("next.csv").assign(label=list("xy" * 5)).to_csv("next.csv", index=False)
    assert len(Files("pool.csv", label="next.csv").dataset.pool) == 10
    rows[::-1].to_csv("pool.csv", index=False)
    with pytest.raises(DataError, match="sorted or cut"):
        _ = Files("pool.csv", label="next.csv").survey


def test_a_study_of_a_users_own_list_gets_suggestions(command):
    random = np.random.default_rng(0)
    Path("set/batch1").mkdir(parents=True)
    for number in range(30):
        Image.fromarray(random.integers(256, size=(8, 8), dtype="u1")).save(
            f"set/batch1/{number}.png"
        )
    pd.DataFrame({"id": range(12), "kind": list("xy" * 6), "by": "me"}).to_csv(
        "own.csv", index=False
    )
    flags = "--data=set", "--label=own.csv", "--label=kind"
    assert command("compare", *flags, *FLAGS, "--out=one").status == 0
    advice = command("suggest", "one", "--data=set", "--count=18", "--to=next.csv")
    names = fill("next.csv", lambda _: "x").input
    assert sorted(int(Path(name).stem) for name in names) == list(range(12, 30))
    assert "all 30 labels" in follow(command, advice, "--out=two")


def test_a_class_that_no_random_label_has_still_counts_in_a_balanced_error():
    rows, kinds = blobs(90, classes=2)
    kinds[80:] = "rare"  # Nothing tells these apart.
    picks = ["random"] * 40 + ["doubt"] * 50
    table = pd.DataFrame({"input": range(1, 91), "label": kinds, "picked": picks})
    study = lit_pretrain.compare(rows, label_lists=table, out="one", **LINEAR)
    assert read_json(study.folder / "best/metrics.json")["test_error"] > 0.2
    assert "have no example of rare" in " ".join(study.verdict.split())
