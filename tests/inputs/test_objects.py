import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import sparse
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs import Options, labels, open_reader
from lit_pretrain.inputs.objects import as_file, content_of

X = np.random.default_rng(0).integers(9, size=(30, 3)) / 2
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(params=["in memory", "through a file"])
def reader(request, tmp_path):
    def open_it(data, y=None):
        content = content_of(data, {"label": y})
        if request.param == "through a file" and not hasattr(content, "suffix"):
            stored, suffix = as_file(content)
            (content := tmp_path / f"data{suffix}").write_bytes(stored)
        return open_reader(content, Options())

    return open_it


def read(reader):
    wanted = reader.propose(np.arange(0), np.arange(len(reader)))
    return wanted, torch.cat(list(reader.read(wanted))).numpy()


@pytest.mark.parametrize(
    "form",
    [
        X.tolist(),
        X.astype(object),
        sparse.csr_matrix(X),
        torch.tensor(X, dtype=torch.bfloat16, requires_grad=True),
        list(torch.tensor(X)),
        DataLoader(TensorDataset(torch.tensor(X)), batch_size=7, shuffle=True, drop_last=True),
        TensorDataset(torch.tensor(X), torch.zeros(30, 4, 4)),
        FRAME.astype(pd.SparseDtype(float, 0)),
        FRAME.astype("Float64"),
        FRAME.astype(object),
        FRAME.set_index("a", drop=False),
        FRAME.to_records(index=False),
    ],
    ids=lambda form: type(form).__name__,
)
def test_every_form_gives_the_same_values(reader, form):
    np.testing.assert_array_equal(read(reader(form))[1], X)


@pytest.mark.parametrize("data", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    ("y", "names", "kind"),
    [
        (["a", "b", np.nan], ["a", "b", ""], "text"),
        (["a", "b", -1], ["a", "b", ""], "text"),
        (["1", "2", None], ["1", "2", ""], "text"),
        ([1, 2, None], ["1", "2", ""], "integer"),
        ([1, 2, -1], ["1", "2", ""], "integer"),
        ([1.0, 2.0, 2.0], ["1", "2", "2"], "float"),
        ([True, False, True], ["True", "False", "True"], "boolean"),
        (pd.Categorical([4, 2, None]), ["4", "2", ""], "integer"),
    ],
)
def test_labels_follow_one_rule_and_keep_their_type(reader, data, y, names, kind):
    own = reader(data[:3], y)
    index = own.index()
    assert labels.settle(index.label, index.value, None)[0].tolist() == names
    assert labels.type_of([name for name in names if name], own.label_type) == kind


def test_what_a_frame_declares_is_believed(reader):
    frame = FRAME.assign(
        a=pd.Categorical(np.arange(30) % 3 * 10),
        b=pd.cut(FRAME.b, [-1, 2, 9]),
        mixed=[1, "x"] * 15,
        things=[{"k": n} for n in range(30)],
    )
    days = pd.date_range("2024-01-01", periods=30)
    frame.index = pd.MultiIndex.from_arrays([np.arange(30) // 3, days], names=["ward", None])
    wanted = read(reader(frame))[0]
    assert [(c.role, c.repeats) for c in wanted.columns if c.name == "ward"] == [("ID", True)]
    assert [c.role for c in wanted.columns[-2:]] == ["text", "date"]
    assert [c.categories for c in wanted.inputs] == [
        ["0", "10", "20"], ["(-1, 2]", "(2, 9]"], [], ["1", "x"], [],
    ]  # fmt: skip


@pytest.mark.parametrize("transform", [None, transforms.ToTensor()])
def test_a_datasets_classes_are_believed(reader, tmp_path, transform):
    for name in ("ant", "cow"):
        (tmp_path / "tree" / name).mkdir(parents=True)
        Image.new("RGB", (5, 5), "red").save(tmp_path / "tree" / name / "0.png")
    folder = datasets.ImageFolder(tmp_path / "tree", transform)
    assert reader(folder).index().label.tolist() == ["ant", "cow"]
    mixed = reader(Subset(ConcatDataset([folder, Subset(folder, [1])]), [2, 0]))
    assert mixed.index().label.tolist() == ["cow", "ant"]
    assert read(mixed)[1][:, :, 0, 0].tolist() == [[255, 0, 0]] * 2


def test_an_images_palette_is_believed(reader):
    image = Image.new("RGB", (5, 5), "red").quantize()
    assert read(reader([image, image]))[1][0, :, 0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    ("data", "y", "message"),
    [
        (FRAME, FRAME.a[::-1].set_axis(list(range(29, -1, -1))), "index in another order"),
        (FRAME.assign(label=1), np.zeros(30), "has a column named label"),
        (X, np.eye(30), "not one-hot rows"),
        ([[1, 2], [3]], None, "differ in shape"),
        ({"a": [1]}, None, "is a mapping"),
        (DataLoader(TensorDataset(torch.tensor(X)), sampler=[1]), None, "a sampler"),
        (sparse.csr_matrix((10**5, 10**5)), None, "would take 40.0 GB"),
        (print, None, "neither numbers nor a table"),
    ],
)
def test_faults_are_named(data, y, message):
    with pytest.raises((ConfigError, DataError), match=message):
        content_of(data, {"label": y})
