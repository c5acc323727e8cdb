"""Labels in a table of their own, and in the names of files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lit_pretrain.datamodules import Files
from lit_pretrain.errors import DataError

NAMES = ["001", "002", "003", "fêlé 4", "=5", "006"]
LABELS = {"001": "cat", "002": "dog", "003": "cat", "fêlé 4": "-", "=5": "dog"}


def tree(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(256, size=(8, 8), dtype="u1")
        Image.fromarray(pixels).save(root / name)
    return root


def labels_of(data):
    labelled, names = data.survey.labelled, data.survey.names
    pairs = zip(labelled.rows.tolist(), labelled.labels.tolist(), strict=True)
    return {names[row]: own if data.dataset.regression else data.classes[own] for row, own in pairs}


def listed(folder, text, name="labels.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return tree(tmp_path_factory.mktemp("set") / "photos", *(f"images/{n}.png" for n in NAMES))


SPELLINGS = {
    "path": "images/{}.png",
    "name": "{}.png",
    "stem": "{}",
    "from above": "photos/images/{}.png",
    "from another machine": "/home/someone/set/images/{}.png",
    "windows": ".\\images\\{}.PNG",
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    spelling=st.sampled_from(list(SPELLINGS.values())),
    order=st.permutations(list(LABELS)),
    header=st.sampled_from([("id", "label"), ("File", "Class"), ("image", "breed"), None]),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    label_first=st.booleans(),
    with_index=st.booleans(),
)
def test_any_spelling_of_a_list_gives_the_same_labels(
    photos, spelling, order, header, delimiter, encoding, label_first, with_index
):
    rows = pd.DataFrame([(spelling.format(name), LABELS[name]) for name in order], columns=header)
    rows = rows.iloc[:, ::-1] if label_first else rows
    saved = {"sep": delimiter, "encoding": encoding, "header": bool(header)}
    rows.to_csv(path := photos.parent / "any.csv", index=with_index and bool(header), **saved)
    data = Files(photos, label=str(path))
    assert labels_of(data) == {f"images/{name}.png": label for name, label in LABELS.items()}
    assert len(data.dataset.unlabelled) == 1


def test_zeros_that_a_spreadsheet_dropped_dont_matter(photos, tmp_path):
    data = Files(photos, label=listed(tmp_path, "id,label\n1,cat\n2.0,dog\n"))
    assert labels_of(data) == {"images/001.png": "cat", "images/002.png": "dog"}


def test_a_competitions_layout_runs_as_it_is(tmp_path):
    root = tree(tmp_path / "set", "train/1.png", "train/2.png", "train/3.png", "test/7.png")
    data = Files(root, label=listed(root, "id,has_cactus\n1.png,0\n2.png,1\n", "train.csv"))
    assert labels_of(data) == {"train/1.png": "0", "train/2.png": "1"}
    assert len(data.dataset.unlabelled) == 2 and data.cross_validates
    assert "give it as --label" in " ".join(Files(root).notes)


def test_a_list_replaces_the_folders_classes_and_suggestions_add_to_them(tmp_path):
    root = tree(tmp_path / "set", "a/1.png", "a/2.png", "b/3.png", "unlabeled/4.png")
    own = listed(tmp_path, "file,label\n1.png,x\n4.png,y\n")
    assert labels_of(Files(root, label=own)) == {"a/1.png": "x", "unlabeled/4.png": "y"}
    assert "2 images in subfolders are unlabelled" in Files(root, label=own).notes[-1]
    rows = "input,label,picked\nunlabeled/4.png,b,doubt\na/2.png,,doubt\na/1.png,b,\n"
    data = Files(root, label=listed(tmp_path, rows))
    assert list(labels_of(data).values()) == ["b", "a", "b", "b"]
    assert data.are_typical(data.dataset.pool).tolist() == [True, False, True, False]
    assert "labels.csv corrects 1 earlier label." in data.notes


def test_other_columns_give_groups_and_quantities(photos, tmp_path):
    rows = "file,patient_id,site,age\n001,p1,n,3.5\n002,p1,s,4\n003,p2,s,7.25\n006,p3,e,1\n"
    own = listed(tmp_path, rows)
    data = Files(photos, label="age", label_lists=[own])
    assert data.classes == ["age"] and list(labels_of(data).values()) == [3.5, 4, 7.25, 1]
    assert data.units_of(data.dataset.pool).tolist() == [0, 0, 2, 3]
    data = Files(photos, label="age", label_lists=[own], group="site")
    assert data.units_of(data.dataset.pool).tolist() == [0, 1, 1, 3]
    with pytest.raises(DataError, match=r"which column holds their labels.*patient_id, site, age"):
        labels_of(Files(photos, label=own))


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("a/1.png,x\n2.png,y\na/1.png,y", r"lists a/1\.png twice, as x and as y"),
        ("1.png,x\n2.png,y", r"1\.png could mean 2 examples, such as set/a/1\.png and set/b/1"),
        ("8.png,x\n9.png,y", r"No row of .* names an example.*8\.png.*a/1\.png"),
        ("a/1.png,x\n,y", "row 2 below the header has a label, but nothing in column file"),
    ],
)
def test_faults_are_named(tmp_path, rows, fault):
    root = tree(tmp_path / "set", "a/1.png", "b/1.png", "b/2.png")
    with pytest.raises(DataError, match=fault):
        labels_of(Files(root, label=listed(tmp_path, f"file,label\n{rows}\n")))


def test_a_row_without_a_file_is_named_and_labels_no_namesake(tmp_path):
    root = tree(tmp_path / "train", "1.png", "2.png", "3.png")
    rows = "file,label\ntrain/1.png,x\ntrain/2.png,y\ntrain/2.png,y\ntest/3.png,x\n"
    data = Files(root, label=listed(tmp_path, rows))
    assert labels_of(data) == {"1.png": "x", "2.png": "y"}
    assert "1 row whose example wasn't found, and which were skipped: test/3.png." in data.notes[-1]


def test_a_pattern_gives_the_same_data_as_a_tree_of_classes(tmp_path):
    names = [f"{kind}_{n}.png" for kind in ("rolled-in_scale", "patches") for n in range(12)]
    places = ["IMAGES" if n % 3 else "Validation_Images" for n in range(len(names))]
    flat = tree(tmp_path / "flat", *map("{}/{}".format, places, names), "logo.png")
    classes = tree(tmp_path / "tree", *(f"{name.rpartition('_')[0]}/{name}" for name in names))
    ours, theirs = Files(flat, label_pattern=r"(.+)_\d+"), Files(classes)
    assert ours.classes == theirs.classes and len(ours.dataset.unlabelled) == 1
    assert ours.split("test").inputs().equal(theirs.split("test").inputs())
    assert any("doesn't match 1 image, such as logo.png" in note for note in ours.notes)
    with pytest.raises(DataError, match="matches no name"):
        labels_of(Files(flat, label_pattern=r"^(\d+)-"))


def test_a_test_folder_and_a_lone_class_keep_their_labels(tmp_path):
    root, test = (
        tree(tmp_path / "set", "1.png", "2.png"),
        tree(tmp_path / "new", "x/8.png", "y/9.png"),
    )
    data = Files(root, test=test, label=listed(tmp_path, "file,label\n1,x\n2,y\n"), copies="none")
    assert data.dataset.test.labels.tolist() == [0, 1]
    more = listed(tmp_path, "input,label,picked\n1.png,good,random\n2.png,bad,doubt\n")
    data = Files(tree(tmp_path / "known", "good/5.png"), unlabeled=root, label=more)
    assert labels_of(data) == {"good/5.png": "good", "1.png": "good", "2.png": "bad"}


def test_a_tables_list_goes_by_its_id_and_never_by_position(tmp_path):
    rows = pd.DataFrame({"id": np.arange(30, 0, -1), "patient_id": np.arange(30) // 3, "x": 0.5})
    rows.assign(x=np.random.default_rng(0).normal(size=30)).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    own = listed(tmp_path, "id,outcome,by\n1,a,me\n2,b,me\n")
    data = Files(path, label="outcome", label_lists=[own])
    assert data.survey.labelled.rows.tolist() == [28, 29] and labels_of(data) == {
        "2": "b",
        "1": "a",
    }
    for header, fault in {"patient_id": "1 could mean 3 examples", "row": "isn't clear"}.items():
        with pytest.raises(DataError, match=fault):
            labels_of(Files(path, label=listed(tmp_path, f"{header},label\n1,a\n2,b\n")))


@pytest.mark.parametrize("key", ["file", "input"])
def test_the_column_that_is_asked_for_is_never_replaced(photos, tmp_path, key):
    own = [listed(tmp_path, f"{key},label,breed\n001,cat,manx\n002,dog,pug\n")]
    assert Files(photos, label="breed", label_lists=own).classes == ["manx", "pug"]
    with pytest.raises(DataError, match="no column named bred"):
        labels_of(Files(photos, label="bred", label_lists=own))
