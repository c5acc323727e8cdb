import sys
from importlib import import_module
from pathlib import Path

import pytest

from lit_pretrain.identity import TRAINING, code_hash, config_hash, package_hash


def model(**settings):
    return {"class_path": "lit_pretrain.Pretrainer", "init_args": settings}


def test_paths_loggers_and_the_order_of_settings_do_not_count():
    first = {"model": model(a=1, b=2, root="x"), "trainer": {"logger": True}}
    second = {"model": model(b=2, a=1, root="y"), "trainer": {"logger": False}}
    assert config_hash(first) == config_hash(second)
    assert config_hash(model(a=1)) != config_hash(model(a=2))


def test_the_order_and_names_of_layers_count():
    stacks = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2, "root": 3}]
    assert len({config_hash(model(layers=layers)) for layers in stacks}) == 3


def test_a_users_source_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for source in ("RATE = 1\n", "RATE = 10\n"):
        (tmp_path / "own_rule.py").write_text(source)
        import_module("own_rule")
        hashes.add(code_hash(model(rule={"class_path": "own_rule.Rule"})))
        del sys.modules["own_rule"]
    assert len(hashes) == 2


def test_the_source_of_a_users_base_class_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_child.py").write_text("from own_base import Base\nclass Rule(Base): pass\n")
    hashes = set()
    for rate in (1, 10):
        (tmp_path / "own_base.py").write_text(f"class Base:\n    rate = {rate}\n")
        import_module("own_child")
        hashes.add(code_hash(model(rule={"class_path": "own_child.Rule"})))
        del sys.modules["own_child"], sys.modules["own_base"]
    assert len(hashes) == 2


def test_a_method_named_like_a_path_setting_counts():
    studies = [{"methods": {"pretrained": {"stages": [step]}}} for step in ("a", "b")]
    assert config_hash(studies[0]) != config_hash(studies[1])


def test_our_own_classes_are_all_in_one_hash():
    assert code_hash(model(rule={"class_path": "torch.optim.SGD"})) == code_hash({})


@pytest.mark.parametrize(
    ("module", "edit", "counts"),
    [
        ("training.py", lambda text: f"# A comment.\n{text}", False),
        ("rbm.py", lambda text: text.replace('"""Wv + bias."""', '"""Up."""'), False),
        ("rbm.py", lambda text: f"{text}\nRATE = 1", True),
        ("pictures.py", lambda text: f"{text}\nRATE = 1", True),
        ("reader.py", lambda text: f"{text}\nRATE = 1", True),
        ("charts.py", lambda text: f"{text}\nRATE = 1", False),
    ],
)
def test_our_hash_is_of_the_code_that_training_imports(monkeypatch, module, edit, counts):
    before, read = package_hash(*TRAINING), Path.read_text

    def edited(path, **options):
        return (edit if path.name == module else str)(read(path, **options))

    monkeypatch.setattr(Path, "read_text", edited)
    assert (package_hash(*TRAINING) != before) == counts
