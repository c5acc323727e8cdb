import pytest

from lit_pretrain.errors import RunError
from lit_pretrain.runs.files import read_json, replacing, write_json


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "metrics.json"
    write_json(path, {"a": 1})
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("{")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert read_json(path) == {"a": 1}


def test_what_cannot_be_read_or_written_is_named(tmp_path):
    (tmp_path / "file").write_text("{")
    with pytest.raises(RunError, match=r"Can't read .*file"):
        read_json(tmp_path / "file")
    with pytest.raises(RunError, match=r"Can't write .*inside"):
        write_json(tmp_path / "file" / "inside", {})
