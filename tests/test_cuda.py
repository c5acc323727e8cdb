from importlib import import_module

import pytest
import torch

from lit_pretrain import Pretrainer, training

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def trained(case, toy, **settings):
    """A GPU's generator gives other numbers, so the noise is held fixed."""
    jobs = import_module("jobs")
    stage, callbacks = jobs.CASES[case]()
    settings |= {} if isinstance(stage, Pretrainer) else {"max_epochs": 2}
    settings |= {"callbacks": [*callbacks, jobs.FixedNoise()]}
    training.train(stage, toy().variant(seed=1), training.alone() | settings)
    return stage.network.cpu().state_dict()


@pytest.mark.parametrize(
    "case",
    ["cd", "dsm", "msda", "example", "pcd", "sparse pooling", "fine-tuner", "batch norm", "probe"],
)
def test_each_module_matches_its_cpu_result(toy, case):
    cpu, gpu = (
        trained(case, toy, accelerator=name, precision="64-true") for name in ("cpu", "cuda")
    )
    torch.testing.assert_close(gpu, cpu, rtol=1e-6, atol=1e-8)
    mixed = trained(case, toy, accelerator="cuda", precision="bf16-mixed")
    assert all(tensor.isfinite().all() for tensor in mixed.values())
