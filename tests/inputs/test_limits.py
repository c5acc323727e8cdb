import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options, limits, open_reader


def refusal(path):
    with pytest.raises(DataError) as caught:
        open_reader(path, Options(purpose="answers")).index()
    return str(caught.value)


def test_too_many_columns(tmp_path):
    (tmp_path / "t.csv").write_text(",".join(f"g{n}" for n in range(100_000)) + "\n")
    assert "has 100,000 columns, and a table may have 65,536" in refusal(tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_too_many_rows(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MOST_ROWS", 10)
    getattr(pd.DataFrame({"a": range(20)}), f"to_{suffix}")(path := tmp_path / f"t.{suffix}")
    assert "a table may have 10" in refusal(path)


def test_what_unpacks_to_far_more_than_real_data_does(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_ALLOWANCE", 10**6)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"0,0\n" * 10**6))
    np.savez_compressed(tmp_path / "t.npz", x=np.zeros((1000, 1000)))
    pd.DataFrame(np.zeros((10**6, 2))).to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        assert "save it without compression" in refusal(path)
    np.savez_compressed(tmp_path / "real.npz", x=np.random.default_rng(0).random((500, 500)))
    assert len(open_reader(tmp_path / "real.npz", Options())) == 500


def test_an_array_that_claims_more_than_it_holds(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**7)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    (tmp_path / "t.npy").write_bytes(buffer.getvalue())
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive:
        archive.writestr("x.npy", buffer.getvalue())
    assert "larger than memory" in refusal(tmp_path / "t.npz")
    assert "can't be read" in refusal(tmp_path / "t.npy")


def test_folders_nested_too_deep(tmp_path):
    tmp_path.joinpath(*"a" * 70).mkdir(parents=True)
    assert "nested over 64 deep" in refusal(tmp_path)


def test_links_that_multiply(tmp_path):
    for level in range(26):
        (tmp_path / str(level)).mkdir()
        for name in "ab" if level else "":
            (tmp_path / str(level - 1) / name).symlink_to(tmp_path / str(level))
    assert "links lead to the same folders" in refusal(tmp_path / "0")


@pytest.mark.parametrize("target", ["self.png", "gone.png"])
def test_a_link_that_leads_nowhere(tmp_path, target):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    (tmp_path / "self.png").symlink_to(target)
    assert "self.png" in refusal(tmp_path)
    assert len(open_reader(tmp_path, Options(exclude=["self.*"]))) == 1
