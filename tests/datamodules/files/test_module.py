import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import signal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris

from lit_pretrain.datamodules import Files, neighbours
from lit_pretrain.errors import DataError
from lit_pretrain.inputs.images import decoding
from lit_pretrain.study.planning.data_summary import DataSummary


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
    data = files(table)
    assert len(np.unique(data.survey.ties.units)) == 40
    assert any(warning.startswith("Within a, all") for warning in DataSummary(data).warnings)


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
            frame(label=["a"] * 50 + ["b"] * 50, part=[*range(50), *[50] * 50]),
            {"group": "part"},
            "Class b is too small to split: it has 50 labelled examples, in 1 groups",
        ),
        (
            frame(part=np.arange(100) // 25),
            {"group": "part"},
            "The data is too small .* in 4 groups",
        ),
        (
            frame(part=[None, *range(99)]),
            {"group": "part"},
            "has no value for the labelled example 1",
        ),
        (frame(8, label=np.linspace(0, 1, 8)), {}, "The data is too small"),
        (frame(label=np.resize(["Yes", "yes", "no"], 100)), {}, "Yes and yes differ only in case"),
        (frame(150, label=np.arange(150) % 25), {}, "--task classes or --task regression"),
        (frame(label=["high", *np.linspace(0, 1, 99)]), {}, "one of its values is 'high'"),
        (frame(24, label=np.arange(24) % 18 * 7), {}, "--task regression"),
        (frame(label=np.arange(100) % 4 - 1), {"task": "regression"}, "--missing-labels"),
        (frame(site_id=np.arange(100) // 25), {}, "4 groups by site_id.*--group none"),
        (
            frame(date=pd.date_range("2024-01-01", periods=100), label=["a"] * 90 + ["b"] * 10),
            {},
            "Class b is too small.*of time by date.*--time none",
        ),
        (frame(), {"time": "label"}, "names no dates or numbers"),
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


def test_a_rare_class_of_few_parts_is_tested_part_by_part_and_a_lone_label_never(files):
    data = near_copies(34, 8, ["bad"] * 4 + ["good"] * 30)
    data = files(pd.concat([data, (data[:1].drop(columns="label") + 9).assign(label="lone")]))
    counts = [
        data.variant(fold=fold).split("test").labels.bincount(minlength=3) for fold in range(5)
    ]
    assert sorted(int(own[0]) for own in counts) == [0, 8, 8, 8, 8] and not sum(counts)[2]
    assert all(2 in data.variant(fold=fold).split("train").labels for fold in range(5))


def test_large_sets_of_near_copies_are_found(files):
    assert (
        len(np.unique(files(near_copies(12, 60, np.resize(["a", "b"], 12))).survey.ties.units))
        == 12
    )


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


@pytest.mark.parametrize(
    ("labels", "settings", "classes"),
    [
        (["K", "Na", "Ca"], {}, ["Ca", "K", "Na"]),
        (["EU", "NA", "AS"], {}, ["AS", "EU"]),
        (["EU", "NA", "AS"], {"missing_labels": []}, ["AS", "EU", "NA"]),
        (["a", "b", "todo"], {"missing_labels": ["todo"]}, ["a", "b"]),
        (["a", "b", -1], {}, ["a", "b"]),
        ([-1, 0, 1], {}, ["0", "1"]),
        ([-1, 0, 1], {"missing_labels": []}, ["-1", "0", "1"]),
        ([-1, 1, None], {}, ["-1", "1"]),
        ([-2, -1, 0], {}, ["-1", "-2", "0"]),
        (["AA", "Aa", "aa"], {"case": "keep"}, ["AA", "Aa", "aa"]),
        (["Yes", "yes", "no"], {"case": "ignore"}, ["Yes", "no"]),
    ],
)
def test_one_rule_says_what_is_unlabelled_and_a_flag_changes_it(files, labels, settings, classes):
    data = files(frame(90, label=pd.Series(labels * 30, dtype=object)), **settings)
    assert sorted(data.classes) == classes
    has_marks = len(data.dataset.unlabelled) > 0 and None not in labels
    assert any("--missing-labels" in note for note in data.notes) == has_marks


@pytest.mark.parametrize("name", ["patient_id", "subject"])
@pytest.mark.parametrize("flag", [None, "ignore", "id"])
def test_an_id_that_repeats_groups_the_splits(files, name, flag):
    settings = {"ignore": {"ignore": [name]}, "id": {"id": name}}.get(flag, {})
    who = np.random.default_rng(0).permutation(100) // 4
    data = files(frame(**{name: who}), **settings)
    for fold in folds(data):
        assert sum(len(set(who[list(fold[part])])) for part in ("train", "val", "test")) == 25
    assert "--group none" in data.notes[-1]
    assert len(np.unique(files(frame(**{name: who}), group="none").survey.ties.units)) == 100


def drifting(count=400, seed=0):
    """Features and labels that each wander on their own."""
    steps = np.random.default_rng(seed).normal(size=(count, 7))
    walks = pd.DataFrame(signal.lfilter([1], [1, -0.97], steps, axis=0)).add_prefix("x")
    return walks.drop(columns="x0").assign(label=np.where(walks.x0 > walks.x0.median(), "a", "b"))


DAYS = pd.date_range("2023-01-01", periods=400)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (frame(400, date=DAYS), {}),
        (frame(400, when=DAYS.strftime("%d/%m/%y")), {}),
        (frame(400, when=DAYS.strftime("%b %d, %Y")), {"ignore": ["when"]}),
        (frame(400, timestamp=1.7e9 + 60 * np.arange(400)), {}),
        (frame(400, run=np.arange(400) / 2).sample(frac=1, random_state=0), {"time": "run"}),
        (frame(400), {"time": "order"}),
        (drifting(), {}),
        (drifting().assign(date=DAYS).sample(frac=1, random_state=0), {}),
    ],
)
def test_each_fold_tests_one_stretch_of_time(files, table, settings):
    data, day = files(table, **settings), table.index.to_numpy()
    for number, fold in enumerate(folds(data)):
        assert abs(np.median(day[list(fold["test"])]) - (80 * number + 40)) < 4
        assert np.ptp(day[list(fold["test"])]) < 90 and len(fold["val"]) >= 32
    assert "--time none" in data.notes[-1]
    assert files(table, **settings | {"time": "none"}).survey.ties.timeline is None


@pytest.mark.parametrize(("run", "gap"), [(1, 0), (16, 6), (100, 20)])
@pytest.mark.parametrize("test", [{}, {"test": frame(20, 1, date=DAYS[0])}])
def test_training_stays_as_far_from_a_held_stretch_as_labels_are_alike(files, run, gap, test):
    table = frame(400, date=DAYS, label=np.resize(np.repeat(["a", "b"], run), 400))
    data = files(table, inner_validation=False, **test)
    middle = folds(data)[2]
    assert middle["val" if test else "test"] == set(range(160, 240))
    assert middle["train"] == {*range(160 - gap), *range(240 + gap, 400)}
    assert len(data.variant(fold=5, labels="all").split("train")) == 400


@pytest.mark.parametrize(("run", "blocks", "worth"), [(1, 25, np.inf), (100, 10, 20)])
def test_labels_that_change_slowly_count_as_few_tests(files, run, blocks, worth):
    data = files(frame(400, date=DAYS, label=np.resize(np.repeat(["a", "b"], run), 400)))
    assert len(data.units_of(data.testable).unique()) == blocks
    assert data.most_independent_tests == worth


@pytest.mark.parametrize("stray", ["b", "c"])
def test_a_class_that_lies_mostly_around_a_held_stretch_is_still_trained_on(files, stray):
    labels = np.repeat(["a", "b", "c", "a", "b", stray], [80, 70, 50, 100, 99, 1])
    middle = folds(files(frame(400, date=DAYS, label=labels), inner_validation=False))[2]
    assert middle["train"] == {*range(140), *range(150, 160), *range(260, 400)}


SHOPS, NOISE = np.arange(8), np.random.default_rng(0).normal(size=(200, 8))
WAVES = np.sin(np.arange(200)[:, None] / 15 + SHOPS)


@pytest.mark.parametrize(
    ("by_day_and_shop", "reach"),
    [(WAVES, 0.05), (WAVES > 0, 0.05), (NOISE + 9 * SHOPS, 0), (np.sort(NOISE > 0), 0)],
)
def test_series_that_share_their_dates_each_count_on_their_own(files, by_day_and_shop, reach):
    table = frame(1600, date=DAYS[:200].repeat(8), label=by_day_and_shop.ravel())
    assert files(table).survey.ties.timeline.reach == reach


def test_a_date_does_not_give_the_labels_of_a_held_stretch_away(files):
    """Labels are copied from the nearest day of training. Without a gap, 43% are wrong."""
    errors = []
    for seed in range(12):
        table = drifting(seed=seed).assign(date=DAYS)
        labels = table.label.to_numpy()
        for fold in folds(files(table, inner_validation=False)):
            train, test = np.array(list(fold["train"])), np.array(list(fold["test"]))
            errors += list(labels[train[abs(test[:, None] - train).argmin(1)]] != labels[test])
    assert np.mean(errors) > 0.46


@pytest.mark.parametrize("load", [load_breast_cancer, load_diabetes, load_digits, load_iris])
def test_sorting_is_no_order_in_time(files, load):
    table = load(as_frame=True).frame.rename(columns={"target": "label"})
    first = table.columns[2]
    for own in (table, *(table.sort_values(by) for by in ("label", first, ["label", first]))):
        assert (
            files(own, task="regression" if load is load_diabetes else "auto").survey.ties.timeline
            is None
        )


def test_dates_that_are_in_no_order_and_explain_nothing_leave_the_folds_alone(files):
    born = np.random.default_rng(0).permutation(DAYS)
    assert folds(files(frame(400, born=born))) == folds(files(frame(400)))


def test_near_copies_are_found_among_more_than_are_all_compared(files, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_COMPARED_WITH_ALL", 100)
    monkeypatch.setattr(neighbours, "POINTS_A_CELL", 50)
    table = near_copies(1000, 3, np.resize(["a", "b"], 1000))
    units = files(table).survey.ties.units
    assert np.array_equal(units, np.arange(3000) // 3 * 3)
    assert len(np.unique(files(table, copies="none").survey.ties.units)) == 3000


def test_common_rows_do_not_hide_the_copies_among_the_others(files):
    zeros = frame(200).assign(**dict.fromkeys(frame().columns[:12], 0.0))
    table = pd.concat(
        [near_copies(40, 3, np.resize(["a", "b"], 40)), frame(10, 5), frame(10, 5), zeros]
    )
    ties = files(table).survey.ties
    assert (len(np.unique(ties.units[:140])), len(np.unique(ties.units[140:]))) == (50, 200)
    assert ties.common_rows == 200


def test_notes_outlast_the_cache(files, tmp_path):
    table = frame(kind=np.resize(["Red", "red", "blue"], 100))
    first = files(table, unlabeled=table.assign(x0=table.x0 + 100))
    assert len(first.notes) == 2
    assert Files(first.paths["data"], first.paths["unlabeled"]).notes == first.notes


def walk(count=400, **columns):
    """Features that wander, and labels without a signal that come in runs."""
    random = np.random.default_rng(0)
    steps = pd.DataFrame(random.normal(size=(count, 6)).cumsum(0)).add_prefix("x")
    return steps.assign(label=random.choice(["a", "b"], count // 20).repeat(20), **columns)


@pytest.mark.parametrize("name", ["timestamp", "date"])
def test_shuffled_rows_are_put_in_order_by_a_number_that_counts_time(files, name):
    rows = walk(**{name: 20230101 + 600 * np.arange(400)}).sample(frac=1, random_state=0)
    assert files(rows).survey.ties.timeline.source == name


def test_groups_that_cut_across_a_drift_in_time_are_asked_about(files):
    rows = walk(operator_id=np.random.default_rng(1).integers(12, size=400))
    with pytest.raises(DataError, match=r"--group none.*--time none"):
        files(rows).split("train")
    assert files(rows, group="none").survey.ties.timeline


def test_a_few_years_in_order_make_no_timeline(files):
    assert files(frame(99, year=np.repeat([2007, 2008, 2009], 33))).survey.ties.timeline is None


def test_near_copies_are_found_among_two_features(files):
    random = np.random.default_rng(0)
    points = random.normal(size=(50, 2)).repeat(2, 0) + random.normal(size=(100, 2)) / 1000
    units = files(
        pd.DataFrame(points, columns=["p", "q"]).assign(label=frame().label)
    ).survey.ties.units
    assert (units[::2] == units[1::2]).all() and len(set(units)) > 40


@pytest.mark.parametrize("apart", [1, 50])
def test_an_outlier_or_a_second_cluster_makes_no_near_copies(files, apart):
    rows = frame(label=np.linspace(0, 1, 100) ** 2).sample(frac=1, random_state=0)
    rows.iloc[:apart, :12] += 1000
    data = files(rows)
    assert len(set(data.survey.ties.units)) == 100


def test_ids_that_the_test_data_shares_are_pointed_out(files):
    names = [f"P{number}" for number in range(150)]
    data = files(frame(part_id=names[:100]), test=frame(seed=1, part_id=names[50:]))
    assert any("50 of the test data's values of part_id" in note for note in data.notes)


def test_a_quantity_that_single_precision_would_blur_is_refused(files):
    with pytest.raises(DataError, match="Subtract a constant"):
        files(frame(label=1.7e9 + np.linspace(0, 50, 100))).split("train")


def test_columns_that_an_earlier_model_lacks_are_named(files):
    wanted = files(frame()).input_format
    data = files(frame(extra=np.linspace(0, 1, 100) ** 2))
    data.conform_to(wanted)
    assert any("without the columns extra" in note for note in data.notes)


def test_data_without_labels_can_be_summed_up(files):
    assert not (files(frame().drop(columns="label")).survey.ties.originals >= 0).any()


def tree(root, *folders):
    for place, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        Image.new("L", (4, 4), 20 * place).save(root / folder / "1.png")
    return root


def test_splits_under_other_names_are_not_taken_for_classes(files, tmp_path):
    root = tree(tmp_path / "a", "seg_train/cat", "seg_train/dog", "seg_test/cat", "seg_test/dog")
    with pytest.raises(DataError, match="look like splits"):
        files(root).split("train")
    root = tree(tmp_path / "b", "lab/cat", "lab/dog", "field/cat", "field/dog")
    assert any("subfolders cat, dog" in note for note in files(root).survey.notes)


def test_a_test_folder_with_splits_of_its_own_is_refused(files, tmp_path):
    root = tree(tmp_path / "a", "train/cat", "train/dog", "test/cat", "test/dog")
    with pytest.raises(DataError, match="splits of its own"):
        files(root / "train", test=root).split("train")


def test_among_few_labels_a_pools_rows_are_no_copies_by_chance(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).uniform(size=(600, 4))).add_prefix("x")
    rows = pd.concat([rows, rows[:3] + 1e-4], ignore_index=True)
    rows.assign(label=pd.Series(list("ab" * 10))).to_csv(tmp_path / "t.csv", index=False)
    originals = Files(tmp_path / "t.csv").survey.ties.originals
    assert list(originals[600:]) == [0, 1, 2] and (originals[20:600] >= 0).sum() <= 1
