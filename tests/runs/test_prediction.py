"""An example's answer doesn't depend on the others, on their order, or on how they were saved."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse
from torch.utils.data import DataLoader, TensorDataset

from lit_pretrain import runs
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.inputs.objects import content_of
from lit_pretrain.layers import Dense, Init, Network, NoisyReLU, Standardisation
from lit_pretrain.layers.batches import as_floats
from lit_pretrain.noise import Noise
from lit_pretrain.runs.prediction import answers
from lit_pretrain.sklearn import DBNClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=8)
some_rows = st.lists(st.integers(0, 23), min_size=1, max_size=10)

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": [f"r{n}" for n in range(24)],
        "größe": RANDOM.integers(1000, 9999, 24) / 1000,
        "price": RANDOM.normal(50, 9, 24).round(2),
        "kind": RANDOM.choice(["total", "Süd  West", "€ 5", "Na"], 24),
        "gene": RANDOM.choice(["AA", "Aa", "aa"], 24),
        "paid": RANDOM.random(24) < 0.5,
    }
)
NEW_TABLE = TABLE.copy()
NEW_TABLE.loc[1, "price"], NEW_TABLE.loc[2, "kind"], NEW_TABLE.loc[3, "price"] = None, "new", 1e6
NEW_TABLE.loc[4, "price"] = TABLE.price[5:8].sum()

ROWS = RANDOM.integers(-9, 9, (24, 5)) / 4
SHADES = RANDOM.random((24, 8, 8)).astype(np.float32)
NEW_SHADES = SHADES.copy()
NEW_SHADES[0, 0, 0], NEW_SHADES[1], NEW_SHADES[2] = 1.6, 0, SHADES[2].round()
PHOTOS = RANDOM.integers(256, size=(24, 9, 12, 3), dtype=np.uint8)
PHOTOS[0], PHOTOS[1] = PHOTOS[0] // 100, PHOTOS[1, ..., :1]


def written(name, write):
    def save(data, folder):
        write(data, folder / name)
        return folder / name

    return save


def as_csv(name="t.csv", encoding="utf-8", title="", **layout):
    def write(frame, path):
        content = (title + frame.to_csv(index=False, **layout)).encode(encoding)
        path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)

    return written(name, write)


def as_files(suffix, write):
    def save(images, folder):
        for place, image in enumerate(images):
            write(folder / f"{place:02}.{suffix}", image)
        return folder

    return save


def through_pillow(path, image):
    Image.fromarray(image).save(path, lossless=True)


ARRAY_ROUTES = {
    "array": lambda data, _: data,
    "npy": written("x.npy", lambda data, path: np.save(path, np.asfortranarray(data))),
    "npz": written("x.npz", lambda data, path: np.savez_compressed(path, images=data)),
    "doubles": lambda data, _: data.astype(">f8"),
    "dataset": lambda data, _: TensorDataset(torch.tensor(data), torch.arange(len(data))),
    "loader": lambda data, _: DataLoader(TensorDataset(torch.tensor(data)), 2, shuffle=True),
}
PHOTO_ROUTES = ARRAY_ROUTES | {
    "channels first": lambda data, _: torch.tensor(data).permute(0, 3, 1, 2) / 255,
    "pillow": lambda data, _: list(map(Image.fromarray, data)),
    **{suffix: as_files(suffix, through_pillow) for suffix in ("png", "bmp", "webp", "tif")},
    "16 bits": as_files("tif", lambda path, x: tifffile.imwrite(path, x * np.uint16(257))),
    "floats": as_files(
        "tif", lambda path, x: tifffile.imwrite(path, x / np.float32(255), photometric="rgb")
    ),
}
TABLE_ROUTES = {
    "frame": lambda frame, _: frame.iloc[:, ::-1].set_index("id"),
    "categories": lambda frame, _: frame.astype({"kind": "category", "price": "Float64"}),
    "parquet": written("t.parquet", pd.DataFrame.to_parquet),
    "csv": as_csv(),
    "gzip": as_csv("t.csv.gz", "utf-8-sig", quoting=1, na_rep="NA"),
    "european": as_csv(encoding="cp1252", sep=";", decimal=",", lineterminator="\r\n"),
    "unicode text": as_csv("t.txt", "utf-16", "Export\n\n", sep="\t"),
}
# What the model is trained on, and by which route; the new data; and the routes for that.
KINDS = {
    "table": (TABLE, "csv", NEW_TABLE, TABLE_ROUTES),
    "rows": (ROWS, "npz", ROWS * 2, ARRAY_ROUTES | {"sparse": lambda x, _: sparse.csr_matrix(x)}),
    "shades": (SHADES, "npy", NEW_SHADES, ARRAY_ROUTES),
    "photo arrays": (PHOTOS, "array", PHOTOS, PHOTO_ROUTES),
    "photo files": (PHOTOS, "png", PHOTOS, PHOTO_ROUTES),
}


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    """A random network that has been saved and loaded, and its answers for all the new data."""
    models = {}
    for kind, (data, route, new, routes) in KINDS.items():
        folder = tmp_path_factory.mktemp("training")
        options = Options(image_size=6 if "photo" in kind else None)
        reader = open_reader(content_of(routes[route](data, folder)), options)
        wanted = reader.propose(np.arange(24), np.arange(0))
        network = Network.for_format(
            wanted, {"h1": Dense(9, hidden=NoisyReLU())}, [Standardisation()]
        )
        network.add_head(["a", "b", "c"])
        network.reinitialise(["h1", "head"], Init(), Noise(0))
        network.fit_preprocessing(lambda: map(as_floats, reader.read(wanted)))  # noqa: B023
        network.untrained.clear()
        runs.save(network, folder / "model.ckpt")
        network = runs.load(folder / "model.ckpt")
        models[kind] = network, answers(network, content_of(new))
    return models


@pytest.mark.parametrize(
    ("kind", "route"), [(kind, route) for kind in KINDS for route in KINDS[kind][3]]
)
@seeded
@given(rows=some_rows)
def test_on_every_route(model_of, kind, route, rows):
    (network, expected), (_, _, new, routes) = model_of[kind], KINDS[kind]
    with tempfile.TemporaryDirectory() as folder:
        chosen = new.iloc[rows] if kind == "table" else new[rows]
        # Without a price nothing shows the file's mark, and training's settles that tie.
        assume(route != "european" or chosen.price.notna().any())
        found = answers(network, content_of(routes[route](chosen, Path(folder))))
    assert expected.probability.nunique() > 20
    np.testing.assert_allclose(found.iloc[:, 3:], expected.iloc[rows, 3:], atol=1e-5)
    assert kind != "table" or list(found.input) == list(chosen.id)


@pytest.fixture(scope="module")
def estimators():
    settings = {"pretrain_steps": 0, "steps": 5, "lr": 0.1, "random_state": 0}
    return [DBNClassifier(**settings).fit(data, np.arange(24) % 3) for data in (TABLE, ROWS)]


@seeded
@given(rows=some_rows)
def test_in_an_estimator(estimators, rows):
    for model, new in zip(estimators, (NEW_TABLE, ROWS), strict=True):
        chosen = new.iloc[rows, ::-1] if new is NEW_TABLE else new[rows]
        np.testing.assert_allclose(model.predict_proba(chosen), model.predict_proba(new)[rows])


def test_the_command_answers_a_last_row_named_total_and_prints_its_notes(model_of, command):
    runs.save(model_of["table"][0], "model.ckpt")
    frame = TABLE[:3].assign(kind=["Na", "Na", "total"])
    Path("new.csv").write_bytes(frame.to_csv(index=False).encode("cp1252"))
    run = command("predict", "model.ckpt", "--data=new.csv", "--to=answers.csv")
    assert pd.read_csv("answers.csv").input.tolist() == ["r0", "r1", "r2"]
    assert "read as Windows-1252" in run.err
