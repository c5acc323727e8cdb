import functools
import hashlib
import http.server
import tarfile
import threading

import numpy as np
import pytest
import torch
from torchvision import datasets

from lit_pretrain.datamodules import STL10, stl10
from lit_pretrain.errors import ConfigError, DataError

COUNTS = {"train": 20, "test": 6, "unlabeled": 7}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The official layout with few images. Fold k is the images k and k + 10 up to 19."""
    folder, random = tmp_path / "stl10_binary", np.random.default_rng(0)
    folder.mkdir()
    for part, count in COUNTS.items():
        random.integers(256, size=(count, 3, 96, 96), dtype=np.uint8).tofile(
            folder / f"{part}_X.bin"
        )
        (np.arange(count, dtype=np.uint8) % 10 + 1).tofile(folder / f"{part}_y.bin")
    folds = "".join(" ".join(map(str, range(k, k + 10))) + " \n" for k in range(10))
    (folder / "fold_indices.txt").write_text(folds)
    monkeypatch.setattr(stl10, "IMAGES", COUNTS)
    monkeypatch.setattr(stl10, "FOLD_FILE_BYTES", len(folds))
    return tmp_path


def test_images_and_labels_are_read_as_torchvision_reads_them(root, monkeypatch):
    monkeypatch.setattr(datasets.STL10, "_check_integrity", lambda _: True)
    for ours, theirs in (("test", "test"), ("unlabelled", "unlabeled")):
        examples, expected = STL10(root).split(ours), datasets.STL10(root, theirs)
        assert torch.equal(examples.inputs(), torch.from_numpy(expected.data) / 255)
        assert examples.labels.tolist() == expected.labels.tolist()


def test_a_fold_trains_on_its_own_images_and_validates_on_the_rest(root):
    data = STL10(root).variant(fold=3)
    assert sorted(data.split("train").rows.tolist()) == list(range(3, 13))
    assert data.split("val").rows.tolist() == [0, 1, 2, *range(13, 20)]
    with pytest.raises(ConfigError, match="has 10 folds"):
        data.variant(fold=10).split("train")


def test_without_the_unlabelled_file_the_config_must_choose_the_training_images(root):
    (root / "stl10_binary/unlabeled_X.bin").unlink()
    with pytest.raises(DataError, match=r"unlabeled_X.bin is missing.*--data.unlabelled train"):
        STL10(root).split("unlabelled")
    data = STL10(root, unlabelled="train")
    unlabelled = data.split("unlabelled")
    assert unlabelled.storage is data.split("train").storage
    assert unlabelled.labels.tolist() == [-1] * 20


def test_shrunk_images_are_made_once_and_again_when_the_file_changes(root, monkeypatch):
    small, full = (STL10(root, size=size).split("test").inputs() for size in (1, 96))
    torch.testing.assert_close(small[..., 0, 0], full.mean((2, 3)), atol=0.02, rtol=0)
    with monkeypatch.context() as patch:
        patch.delattr(torch.nn.functional, "interpolate")
        assert torch.equal(STL10(root, size=1).split("test").inputs(), small)
    np.zeros(6 * 3 * 96 * 96, np.uint8).tofile(root / "stl10_binary/test_X.bin")
    assert not STL10(root, size=1).split("test").inputs().any()


@pytest.mark.parametrize("name", ["train_X.bin", "test_y.bin", "fold_indices.txt"])
def test_a_missing_or_short_file_is_named(root, name):
    path = root / "stl10_binary" / name
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match=f"{name} is truncated"):
        STL10(root, download=False).split("train")
    path.unlink()
    with pytest.raises(DataError, match=f"{name} is missing"):
        STL10(root, download=False).split("train")


@pytest.mark.parametrize("name", ["train_y.bin", "fold_indices.txt"])
def test_a_file_of_the_right_size_with_other_contents_is_named(root, name):
    path = root / "stl10_binary" / name
    path.write_bytes(b"x" * path.stat().st_size)
    with pytest.raises(DataError, match=f"{name} is damaged"):
        STL10(root).split("train")


def test_missing_files_are_downloaded(root, monkeypatch):
    with tarfile.open(root / "stl.tar", "w") as archive:
        archive.add(root / "stl10_binary", "stl10_binary")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.STL10, "url", f"http://127.0.0.1:{server.server_port}/stl.tar")
        checksum = hashlib.md5((root / "stl.tar").read_bytes()).hexdigest()
        monkeypatch.setattr(datasets.STL10, "tgz_md5", checksum)
        assert len(STL10(root / "new").split("unlabelled")) == 7
        server.shutdown()


def test_the_real_folds_have_a_hundred_of_each_class(real_data):
    data = STL10(real_data, download=False, unlabelled="train").variant(fold=9)
    assert data.split("train").labels.bincount().tolist() == [100] * 10
    assert [len(data.split(name)) for name in ("val", "test")] == [4000, 8000]
