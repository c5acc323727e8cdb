from importlib import import_module

import pytest
import torch
from device_cases import CASES

from lit_pretrain import Pretrainer, training
from lit_pretrain.runs.export import export
from lit_pretrain.runtime import devices, workers

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not devices.working_gpus(), reason="no GPU")]


def trained(case, toy, **settings):
    """A GPU's generator gives other numbers, so the noise is held fixed."""
    jobs = import_module("jobs")
    stage, callbacks = jobs.CASES[case]()
    settings |= {} if isinstance(stage, Pretrainer) else {"max_epochs": 2}
    settings |= {"callbacks": [*callbacks, jobs.FixedNoise()]}
    training.train(stage, toy().variant(seed=1), training.alone() | settings)
    return stage.network.cpu().state_dict()


@pytest.mark.parametrize("case", CASES)
def test_each_module_matches_its_cpu_result(toy, case):
    cpu, gpu = (
        trained(case, toy, accelerator=name, precision="64-true") for name in ("cpu", "cuda")
    )
    torch.testing.assert_close(gpu, cpu, rtol=1e-6, atol=1e-8)
    mixed = trained(case, toy, accelerator="cuda", precision="bf16-mixed")
    assert all(tensor.isfinite().all() for tensor in mixed.values())


@pytest.mark.parametrize("case", ["sparse pooling", "batch norm", "probe"])
def test_a_pt2_export_runs_on_the_gpu_that_it_is_moved_to(toy, train, tmp_path, case):
    network = train(import_module("jobs").CASES[case]()[0], toy()).network.eval()
    export(network, tmp_path / "model.pt2")
    inputs = torch.rand(7, *network.input_shape)
    outputs = torch.export.load(tmp_path / "model.pt2").module().cuda()(inputs.cuda())
    assert outputs.is_cuda
    # By default, cuDNN convolves with ten bits of mantissa.
    torch.testing.assert_close(outputs.cpu(), network(inputs), rtol=1e-2, atol=1e-2)


def test_auto_takes_a_gpu(toy, train, pretrainer):
    stage = train(pretrainer(), toy(), accelerator="auto", devices=1)
    assert stage.trainer.strategy.root_device.type == "cuda"
    assert workers.own_gpu("auto") in range(torch.cuda.device_count())
