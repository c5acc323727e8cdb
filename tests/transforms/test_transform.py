import pytest
import torch

import lit_pretrain
from lit_pretrain.noise import Noise
from lit_pretrain.transforms import Jitter, Transform
from lit_pretrain.transforms.transform import augmented


class Shift(Transform):
    def __call__(self, batch, noise):
        return batch + 1


def test_each_transform_acts_on_its_own_side_of_the_preprocessing():
    found = augmented(torch.zeros(2000, 5), [Jitter(0.5), Shift()], lambda x: 10 * x, Noise(0))
    assert (found.mean(), found.std()) == pytest.approx((10, 0.5), abs=0.02)


def test_a_config_gives_a_mapping_or_a_list_of_any_transforms(command, finetune_config, same):
    shift = {"class_path": "Augmentation", "init_args": {"shift": 0.2}}
    forms = {"mapping": {"shift": 0.2}, "list": [shift], "more": [shift, {"class_path": "Jitter"}]}
    for out, form in forms.items():
        finetune_config["model"]["init_args"]["augmentation"] = form
        assert (run := command("fit", finetune_config, f"--out={out}")).status == 0, run.err
    mapping, listed, more = map(lit_pretrain.load, forms)
    assert same(mapping, listed) and not same(listed, more)
