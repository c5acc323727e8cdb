import copy
import json
import pickle
import sys

import pytest

from lit_pretrain.errors import RunError
from lit_pretrain.layers import RBM, Convolutional, Dense, Gaussian, NoisyReLU


class Labelled(Dense):
    def __init__(self, label, **settings):
        super().__init__(**settings)
        self.label = label


def test_a_description_has_the_public_name_and_every_setting():
    hidden = {"class_path": "lit_pretrain.layers.NoisyReLU", "init_args": {}}
    assert Dense(5, hidden=NoisyReLU()).describe() == {
        "class_path": "lit_pretrain.layers.Dense",
        "init_args": {"size": 5, "visible": None, "hidden": hidden},
    }


def test_a_part_is_rebuilt_from_json():
    layer = Convolutional(4, (2, 3), pool=2, visible=Gaussian(0.4, learn_sigma=True))
    rebuilt = RBM.rebuild(json.loads(json.dumps(layer.describe())))
    assert rebuilt.describe() == layer.describe()
    assert (rebuilt.kernel, rebuilt.window) == ((2, 3), (2, 2))
    assert rebuilt.visible.sigma.item() == pytest.approx(0.4)


def test_a_users_imported_subclass_is_rebuilt_with_its_keyword_settings():
    rebuilt = RBM.rebuild(Labelled("mine", size=3).describe())
    assert (type(rebuilt), rebuilt.label, rebuilt.size) == (Labelled, "mine", 3)


@pytest.mark.parametrize("nested", [False, True])
def test_rebuilding_imports_nothing(tmp_path, monkeypatch, nested):
    (tmp_path / "users_parts.py").write_text("class Mine: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    description = {"class_path": "users_parts.Mine", "init_args": {}}
    if nested:
        description = Dense().describe() | {"init_args": {"hidden": description}}
    with pytest.raises(RunError, match=r"users_parts\.Mine.*--import"):
        RBM.rebuild(description)
    assert "users_parts" not in sys.modules


@pytest.mark.parametrize("path", ["builtins.dict", "lit_pretrain.layers.Gaussian"])
def test_an_imported_class_of_another_kind_is_refused(path):
    with pytest.raises(RunError, match="subclass of RBM"):
        RBM.rebuild({"class_path": path, "init_args": {}})


def test_a_fresh_part_has_the_settings_but_nothing_learned():
    layer = Dense(3, Gaussian(0.4, learn_sigma=True))
    layer.visible.log_sigma.data.fill_(0)
    assert layer.fresh().visible.sigma.item() == pytest.approx(0.4)
    assert layer.visible.sigma.item() == 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda part: pickle.loads(pickle.dumps(part))])
def test_a_copy_remembers_its_settings(clone):
    layer = Dense(3, Gaussian(0.4))
    assert clone(layer).describe() == layer.describe()
