import pytest

from lit_pretrain.errors import RunError
from lit_pretrain.runs.folder import claim, new_folder

IDENTITY = {"config": "1", "data": "1", "code": "1"}


def visit(folder, text="", leaving=None, **changes):
    """Claims the folder, and returns the config that it then holds."""
    with claim(folder, IDENTITY | changes, text):
        if leaving:
            (folder / leaving).touch()
    return (folder / "config.yaml").read_text()


def test_new_folders_never_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {new_folder("mnist/rbm", IDENTITY) for _ in range(3)}
    assert {path.relative_to(tmp_path) for path in tmp_path.glob("runs/mnist-rbm-*")} == folders
    assert len(folders) == 3


@pytest.mark.parametrize("work", ["model.ckpt", "last.ckpt"])
@pytest.mark.parametrize("part", ["config", "data"])
def test_saved_work_belongs_to_its_config_and_data(tmp_path, work, part):
    visit(tmp_path, "first", work)
    with pytest.raises(RunError, match=f"different {part}"):
        visit(tmp_path, "second", **{part: "2"})
    assert visit(tmp_path, "third") == "first"


def test_new_code_neither_continues_work_nor_passes_it_off_as_its_own(tmp_path):
    visit(tmp_path, "first", "last.ckpt")
    with pytest.raises(RunError, match="different code"):
        visit(tmp_path, code="2")
    (tmp_path / "model.ckpt").touch()
    with pytest.raises(RunError, match="different code"):
        visit(tmp_path, code="2")


def test_a_run_that_saved_nothing_gives_way(tmp_path):
    visit(tmp_path, "first")
    assert visit(tmp_path, "second", config="2") == "second"


def test_a_users_own_files_are_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(RunError, match="holds other files"):
        visit(tmp_path)
    with pytest.raises(RunError, match="is a file"):
        visit(tmp_path / "config.yaml")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("content", ["{}", "[1]"])
def test_another_tools_run_json_is_left_alone(tmp_path, content):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(RunError, match=r"run\.json"):
        visit(tmp_path)
    assert (tmp_path / "run.json").read_text() == content


def test_a_folder_in_use_is_refused(tmp_path):
    with claim(tmp_path, IDENTITY, ""), pytest.raises(RunError, match="Another process"):
        visit(tmp_path)
