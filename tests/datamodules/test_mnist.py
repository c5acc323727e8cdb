import gzip
import hashlib
import math
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch
from torchvision import datasets

from lit_pretrain.datamodules import MNIST
from lit_pretrain.errors import DataError

LABELS = "t10k-labels-idx1-ubyte"


def idx(*shape):
    """Its bytes count from 0 to 9, over and over."""
    header = struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)
    return header + bytes(range(10)) * (math.prod(shape) // 10)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("idx")
    for prefix, count in (("train", 60_000), ("t10k", 10_000)):
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(idx(count, 28, 28))
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(idx(count))
    return folder


@pytest.fixture
def raw(generated, tmp_path):
    folder = tmp_path / "MNIST" / "raw"
    folder.mkdir(parents=True)
    for path in generated.iterdir():
        (folder / path.name).hardlink_to(path)
    return folder


@pytest.fixture
def mirror(generated, tmp_path_factory, monkeypatch):
    """Serves the generated files on this machine, as torchvision's only mirror."""
    folder, resources = tmp_path_factory.mktemp("mirror"), []
    for path in generated.iterdir():
        packed = gzip.compress(path.read_bytes(), compresslevel=1)
        (folder / f"{path.name}.gz").write_bytes(packed)
        resources.append((f"{path.name}.gz", hashlib.md5(packed).hexdigest()))
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(datasets.MNIST, "resources", resources)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def test_the_last_ten_thousand_training_images_validate(raw, tmp_path):
    data = MNIST(tmp_path, labels=1000)
    assert data.split("unlabelled").rows.tolist() == list(range(50_000))
    assert data.split("val").rows.tolist() == list(range(50_000, 60_000))
    assert len(data.split("test")) == 10_000
    assert data.split("train").labels.bincount().tolist() == [100] * 10
    expected = (torch.arange(784, 2 * 784) % 10).view(1, 1, 28, 28) / 255
    assert torch.equal(data.split("test")[1:2].inputs(), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "is missing"),
        (idx(10_000)[:-1], "is truncated"),
        (bytes(10_008), "is damaged: it has no IDX header"),
        (idx(10_000)[:-1] + b"\x0a", "is damaged: it holds a label above 9"),
    ],
    ids=["missing", "truncated", "header", "label"],
)
def test_a_bad_file_is_named(raw, tmp_path, content, cause):
    MNIST(tmp_path).load()
    (raw / LABELS).unlink()
    if content:
        (raw / LABELS).write_bytes(content)
    with pytest.raises(DataError, match=f"{LABELS} {cause}"):
        MNIST(tmp_path).load()


def test_it_downloads_only_if_allowed(mirror, tmp_path):
    with pytest.raises(DataError, match="is missing"):
        MNIST(tmp_path, download=False).load()
    assert len(MNIST(tmp_path).split("test")) == 10_000


def test_a_download_that_failed_half_way_can_be_repeated(mirror, tmp_path):
    last = mirror / datasets.MNIST.resources[-1][0]
    hidden = last.rename(mirror / "hidden")
    with pytest.raises(DataError, match="could not be downloaded"):
        MNIST(tmp_path).load()
    hidden.rename(last)
    assert len(MNIST(tmp_path).split("test")) == 10_000


def test_a_truncated_file_stops_the_command(raw, tmp_path, command):
    (raw / LABELS).unlink()
    (raw / LABELS).write_bytes(b"short")
    result = command("fit", "--config", "mnist/rbm", "--data.root", tmp_path)
    assert result.status == 1
    assert f"{LABELS} is truncated" in result.err
    assert not list(tmp_path.rglob("model.ckpt"))


def test_real_mnist_reads_as_torchvision_reads_it(real_data):
    data, theirs = MNIST(real_data, download=False), datasets.MNIST(real_data, train=False)
    assert torch.equal(data.split("test").inputs()[:, 0], theirs.data / 255)
    assert torch.equal(data.split("test").labels, theirs.targets)
    assert data.split("train").labels.bincount()[5] == 4506


def test_binarised_pixels_are_drawn_once_with_their_brightness_as_the_chance(real_data):
    grey = MNIST(real_data, download=False).split("test").inputs()
    torch.manual_seed(5)
    binary = MNIST(real_data, download=False, binarised=True, split_seed=7).split("test").inputs()
    assert binary.unique().tolist() == [0, 1]
    assert not binary[grey == 0].any() and binary[grey == 1].all()
    dim = (grey > 0) & (grey < 0.5)
    assert abs(binary[dim].mean() - grey[dim].mean()) < 0.002
    assert binary.sum() == 1_038_673  # The published likelihoods are of this very draw.
