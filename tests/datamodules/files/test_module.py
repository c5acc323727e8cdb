import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import DataError
from lit_pretrain.inputs.images import decoding


def frame(count=100, seed=0, **columns):
    features = np.random.default_rng(seed).normal(size=(count, 12))
    return (
        pd.DataFrame(features)
        .add_prefix("x")
        .assign(**{"label": np.resize(["a", "b"], count)} | columns)
    )


@pytest.fixture
def files(tmp_path):
    def make(path, **settings):
        settings["path"] = path
        for name, table in settings.items():
            if isinstance(table, pd.DataFrame):
                settings[name] = tmp_path / f"{name}.csv"
                table.to_csv(settings[name], index=False)
        return Files(**settings)

    return make


def folds(data):
    names = ("train", "val", "test", "unlabelled")
    variants = [data.variant(fold=fold) for fold in range(data.folds)]
    return [{name: set(v.split(name).rows.tolist()) for name in names} for v in variants]


def test_every_label_is_tested_once_with_the_classes_spread_evenly(files):
    data = files(frame(130, label=["rare"] * 5 + ["usual"] * 95 + [None] * 30))
    split = folds(data)
    assert sorted(row for fold in split for row in fold["test"]) == list(range(100))
    for fold in split:
        assert sorted([*fold["train"], *fold["val"], *fold["test"]]) == list(range(100))
        assert [sum(row < 5 for row in fold[name]) for name in ("train", "val", "test")] == [
            3,
            1,
            1,
        ]
        assert fold["unlabelled"] == fold["train"] | set(range(100, 130))
    final = data.variant(fold=5, labels="all")
    assert (len(final.split("train")), len(final.split("test"))) == (100, 0)
    assert data.metric == "balanced_error" and files(frame()).metric == "error"


def test_a_group_stays_in_one_split_and_a_tested_one_out_of_pretraining(files):
    extra = frame(40, 1, part=np.arange(40)).drop(columns="label")
    data = files(frame(part=np.arange(100) // 4), unlabeled=extra, group="part")
    part = np.concatenate([np.arange(100) // 4, np.arange(40)])
    for fold in folds(data):
        train, val, test, unlabelled = (set(part[list(rows)]) for rows in fold.values())
        assert len(train | val | test) == len(train) + len(val) + len(test) == 25
        assert unlabelled == set(range(40)) - val - test


@pytest.mark.parametrize("blur", [0, 0.05])
def test_copies_stay_together_and_out_of_pretraining_without_being_named(files, blur):
    def copies(times, seed):
        repeated = frame(30).loc[np.repeat(np.arange(30), times)].reset_index(drop=True)
        noise = blur * frame(30 * times, seed).drop(columns="label")
        return (repeated.drop(columns="label") + noise).assign(label=repeated.label)

    data = files(copies(4, 1), unlabeled=copies(1, 2), source_path=copies(1, 3))
    original = np.concatenate([np.arange(120) // 4, np.arange(30), np.arange(30)])
    for index, fold in enumerate(folds(data)):
        train, val, test, unlabelled = (set(original[list(rows)]) for rows in fold.values())
        assert len(test) == 6 and len(train) + len(val) == 24 and unlabelled == train
        assert set(original[data.variant(fold=index).split("source").rows]) == train


def test_a_tight_class_is_not_taken_for_copies(files):
    table = frame(40)
    table.iloc[::2, :12] = table.iloc[::2, :12] / 100 + 5
    survey = files(table).survey
    assert len(np.unique(survey.ties.units)) == 40 and survey.ties.are_tight.tolist() == [1, 0] * 20


def test_copies_of_a_given_test_set_leave_training(files):
    data = files(frame(), test=pd.concat([frame()[:10], frame(10, 1)]))
    assert not data.cross_validates
    for fold in folds(data):
        assert fold["test"] == set(range(100, 120)) and fold["train"] | fold["val"] == set(
            range(10, 100)
        )


def test_a_test_file_shapes_no_column(files):
    known = frame(colour=np.resize(["red", "blue"], 100))
    data = files(known, test=frame(10, 1, colour="green", x0=None))
    assert data.input_format == files(known).input_format


@pytest.mark.parametrize(
    ("label", "task", "classes"),
    [
        (np.resize([10.0, 2.0, np.nan], 150), "auto", ["2", "10"]),
        (np.linspace(0, 1, 150), "auto", ["label"]),
        (np.arange(150) ** 2 % 997, "auto", ["label"]),
        (np.arange(150) % 25, "classes", [str(n) for n in range(25)]),
        (np.arange(150) % 3, "regression", ["label"]),
    ],
)
def test_labels_are_classes_or_a_quantity(files, label, task, classes):
    data = files(frame(150, label=label), task=task)
    assert data.classes == classes
    assert data.split("train").labels.is_floating_point() == (classes == ["label"])


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (
            frame(label=["a"] * 96 + ["b"] * 4),
            {},
            "Class b is too small to split: it has 4 labelled",
        ),
        (frame(part=np.arange(100) // 25), {"group": "part"}, "Class a .* in 4 groups"),
        (
            frame(part=[None, *range(99)]),
            {"group": "part"},
            "has no value for the labelled example 1",
        ),
        (frame(8, label=np.linspace(0, 1, 8)), {}, "The data is too small"),
        (frame(label=np.resize(["Yes", "yes", "no"], 100)), {}, "Yes and yes differ only in case"),
        (frame(150, label=np.arange(150) % 25), {}, "--task classes or --task regression"),
        (frame(label=["high", *np.linspace(0, 1, 99)]), {}, "one of its values is 'high'"),
        (frame(label="a"), {}, "Every label is a"),
        (frame().rename(columns={"label": "kind"}), {}, "no labels.*--label"),
        (frame(), {"label": "kind"}, "no column named kind"),
        (frame(), {"test": frame(4, label="c")}, "has the class c"),
        (
            frame(part=range(100)),
            {"group": "part", "unlabeled": frame()},
            "unlabeled.csv has no column named part",
        ),
    ],
)
def test_faults_are_named_before_training(files, table, settings, message):
    with pytest.raises(DataError, match=message):
        data = files(table, **settings)
        folds(data)


def test_an_earlier_models_input_cannot_be_the_label(files):
    earlier = files(frame(kind=np.resize([0, 1], 100))).input_format
    data = files(frame(kind=np.resize([0, 1], 100)), label="kind")
    data.conform_to(earlier)
    with pytest.raises(DataError, match="takes the column kind as input"):
        data.split("train")


def test_images_are_decoded_once_and_again_when_one_changes(tmp_path, monkeypatch):
    def draw(path, seed):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(
            np.random.default_rng(seed).integers(256, size=(8, 8), dtype=np.uint8)
        ).save(path)

    for n in range(10):
        draw(tmp_path / "ab"[n % 2] / f"{n}.png", n)
    first = Files(tmp_path).dataset.pool.inputs()
    with monkeypatch.context() as patch:
        patch.delattr(decoding, "decode")
        assert torch.equal(Files(tmp_path).dataset.pool.inputs(), first)
    draw(tmp_path / "a/0.png", 99)
    assert (Files(tmp_path).dataset.pool.inputs() != first).flatten(1).any(1).tolist() == [True] + [
        False
    ] * 9


def near_copies(parts, times, labels):
    rows = frame(parts).drop(columns="label").loc[np.repeat(np.arange(parts), times)]
    blurred = rows.reset_index(drop=True) + 0.03 * frame(parts * times, 1).drop(columns="label")
    return blurred.assign(label=np.repeat(labels, times))


def test_a_rare_class_of_few_parts_is_too_small_however_often_each_was_seen(files):
    with pytest.raises(
        DataError, match=r"Class bad is too small.*32 labelled examples, in 4 groups"
    ):
        folds(files(near_copies(34, 8, ["bad"] * 4 + ["good"] * 30)))


def test_large_sets_of_near_copies_are_found(files):
    assert len(np.unique(files(near_copies(12, 60, np.resize(["a", "b"], 12))).survey.ties.units)) == 12


def test_rows_that_repeat_by_chance_are_no_copies(files):
    data = files((frame(200).iloc[:, :3] > 0).assign(label=np.resize(["a", "b"], 200)))
    assert len(np.unique(data.survey.ties.units)) == 200


def test_a_scattered_number_that_sorts_the_labels_is_an_id(files):
    serial = np.random.default_rng(0).choice(50_000, 100, replace=False)
    data = files(frame(serial=serial, label=np.where(serial < 9000, "bad", "good")))
    assert data.input_format.id == "serial"


def test_class_codes_with_a_gap_stay_classes(tmp_path):
    np.savez(
        tmp_path / "signs.npz", x=np.zeros((120, 2)), y=np.resize(np.delete(np.arange(25), 9), 120)
    )
    assert Files(tmp_path / "signs.npz").num_classes == 24
