import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from lit_pretrain.callbacks import Rollback
from lit_pretrain.datamodules import Files
from lit_pretrain.runs.identity import TRAINING, code_hash, config_hash, package_hash
from lit_pretrain.transforms import Augmentation


def model(**settings):
    return {"class_path": "lit_pretrain.Pretrainer", "init_args": settings}


def test_paths_loggers_and_the_order_of_settings_do_not_count():
    first = {"model": model(a=1, b=2, pretrained="x"), "trainer": {"logger": True}}
    second = {"model": model(b=2, a=1, pretrained="y"), "trainer": {"logger": False}}
    assert config_hash(first) == config_hash(second)
    assert config_hash(model(a=1)) != config_hash(model(a=2))


def test_the_order_and_names_of_layers_count():
    stacks = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2, "root": 3}]
    assert len({config_hash(model(layers=layers)) for layers in stacks}) == 3


@pytest.fixture
def hashes_as_edited(tmp_path, monkeypatch):
    """The code's hashes for a class of `own_top`, as a file takes two values in turn."""
    monkeypatch.syspath_prepend(tmp_path)

    def hashes(file, source):
        found = set()
        for value in (1, 10):
            (tmp_path / file).write_text(source.format(value))
            import_module("own_top")
            found.add(code_hash(model(rule={"class_path": "own_top.Rule"})))
            for name in ("own_top", "own_base", "own_nets", "own_nets.deep", "own_nets.blocks"):
                sys.modules.pop(name, None)
        return found

    return hashes


def test_a_users_source_counts(hashes_as_edited):
    assert len(hashes_as_edited("own_top.py", "RATE = {}\n")) == 2


def test_the_source_of_a_users_base_class_counts(tmp_path, hashes_as_edited):
    (tmp_path / "own_top.py").write_text("from own_base import Base\nclass Rule(Base): pass\n")
    assert len(hashes_as_edited("own_base.py", "class Base:\n    rate = {}\n")) == 2


@pytest.mark.parametrize(
    "line", ["from own_nets.deep import Net", "def create():\n    import own_nets.deep"]
)
def test_the_source_of_a_model_that_a_users_layer_wraps_counts(tmp_path, hashes_as_edited, line):
    (tmp_path / "own_nets").mkdir()
    (tmp_path / "own_top.py").write_text(line)
    (tmp_path / "own_nets/deep.py").write_text("from .blocks import Net")
    assert len(hashes_as_edited("own_nets/blocks.py", "Net = {}")) == 2


def test_a_method_named_like_a_path_setting_counts():
    studies = [{"methods": {"pretrained": {"stages": [step]}}} for step in ("a", "b")]
    assert config_hash(studies[0]) != config_hash(studies[1])


@pytest.mark.parametrize("name", ["pretrained", "path", "test", "root", "logger"])
def test_a_setting_counts_whatever_it_is_called_unless_its_class_says_otherwise(name):
    layers = [{"class_path": "own.Backbone", "init_args": {name: v}} for v in (True, False)]
    assert len({config_hash(model(layers={"h1": layer})) for layer in layers}) == 2


def test_all_the_code_that_runs_in_training_is_hashed(
    monkeypatch, pretrainer, classifier, train, tmp_path
):
    hashed, ran, read = set(), set(), Path.read_text
    monkeypatch.setattr(
        Path, "read_text", lambda path, **how: hashed.add(path) or read(path, **how)
    )
    package_hash(*TRAINING)
    images = np.random.default_rng(0).random((60, 1, 6, 6))
    np.savez(tmp_path / "data.npz", x=images, y=np.arange(60) % 2)
    sys.setprofile(
        lambda frame, *_: ran.add((frame.f_globals.get("__name__"), frame.f_code.co_filename))
    )
    try:
        data, tuner = Files(tmp_path / "data.npz"), classifier(augmentation=Augmentation(shift=0.1))
        tuner.start_from(train(pretrainer(), data).network)
        train(tuner, data, Rollback())
    finally:
        sys.setprofile(None)
    ours = {
        Path(file)
        for name, file in ran
        if str(name).startswith("lit_pretrain.") and file.endswith(".py")
    }
    assert {"pictures.py", "arrays.py", "rollback.py"} <= {path.name for path in ours}
    assert not ours - hashed


@pytest.mark.parametrize(
    ("module", "edit", "counts"),
    [
        ("trainer.py", lambda text: f"# A comment.\n{text}", False),
        ("rbm.py", lambda text: text.replace('"""Wv + bias."""', '"""Up."""'), False),
        ("rbm.py", lambda text: f"{text}\nRATE = 1", True),
        ("pictures.py", lambda text: f"{text}\nRATE = 1", True),
        ("reader.py", lambda text: f"{text}\nRATE = 1", True),
        ("charts.py", lambda text: f"{text}\nRATE = 1", False),
    ],
)
def test_our_hash_is_of_the_code_that_training_imports(monkeypatch, module, edit, counts):
    before, read, changed = package_hash(*TRAINING), Path.read_text, []

    def edited(path, **options):
        text = read(path, **options)
        if path.name == module and edit(text) != text:
            changed.append(path)
            return edit(text)
        return text

    monkeypatch.setattr(Path, "read_text", edited)
    assert (package_hash(*TRAINING) != before) == counts
    assert changed or module == "charts.py"
