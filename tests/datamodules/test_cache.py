import os
import stat
import subprocess
import sys

import pytest
import torch

from lit_pretrain.datamodules.cache import cached, keep, remembered
from lit_pretrain.errors import ConfigError
from lit_pretrain.runs import pruning

SIZE = 1000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LIT_PRETRAIN_CACHE", str(tmp_path))
    monkeypatch.setenv("LIT_PRETRAIN_CACHE_GB", str(2.5 * SIZE / 1e9))
    return tmp_path


def prepare(value):
    return cached(value, (SIZE,), [torch.full((SIZE,), value)])


def end_process():
    pruning._own_list.cache_clear()  # Its lock goes with it.


def held(folder):
    return sorted(path.read_bytes()[0] for path in folder.glob("*/prepared/*.bin"))


@pytest.mark.skipif(os.name != "posix", reason="Modes are POSIX's")
@pytest.mark.parametrize("place", [".", "new/deeper"])
def test_nobody_else_can_read_it(folder, monkeypatch, place):
    folder.chmod(0o755)
    monkeypatch.setenv("LIT_PRETRAIN_CACHE", str(folder / place))
    prepare(1), remembered(1, list), keep(b"private", "table.csv")
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in folder.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o755


def test_the_least_recently_used_goes_first(folder):
    prepare(1), prepare(2)
    for path in folder.rglob("*.bin"):
        os.utime(path, (path.read_bytes()[0],) * 2)
    for value in (1, 3):
        end_process()
        prepare(value)
    assert held(folder) == [1, 3]


def test_only_what_can_be_made_again_is_pruned(folder, monkeypatch):
    only_copy, users = keep(b"x" * 9 * SIZE, "arrays.npz"), folder / f"{'0' * 32}.bin"
    users.write_bytes(b"mine")
    prepare(1), remembered(1, list), end_process()
    monkeypatch.setenv("LIT_PRETRAIN_CACHE_GB", "0")
    assert prepare(2).tolist() == prepare(3).sub(1).tolist()
    assert held(folder) == [2, 3] and not list(folder.rglob("*.json"))
    assert only_copy.exists() and users.exists()


def test_another_process_keeps_its_data_until_it_dies(folder, monkeypatch):
    prepare(1), end_process()
    [entry] = folder.rglob("*.bin")
    script = "import sys, pathlib; from lit_pretrain.runs.pruning import use\n"
    script += "use(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, entry], **pipes) as other:
        assert other.stdout.readline()
        monkeypatch.setenv("LIT_PRETRAIN_CACHE_GB", "0")
        prepare(2)
        assert held(folder) == [1, 2]
        other.kill()
    prepare(3)
    assert held(folder) == [2, 3]


@pytest.mark.parametrize("limit", ["much", "-1", "nan"])
def test_a_bad_limit_is_named(monkeypatch, limit):
    monkeypatch.setenv("LIT_PRETRAIN_CACHE_GB", limit)
    with pytest.raises(ConfigError, match="LIT_PRETRAIN_CACHE_GB"):
        prepare(1)
