from copy import deepcopy
from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from pytorch_lightning.callbacks import Callback, LambdaCallback
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins import Precision
from pytorch_lightning.profilers import SimpleProfiler
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.utils.data import DataLoader, TensorDataset

from lit_pretrain.callbacks import Progress, ResumePoint
from lit_pretrain.layers import Dense
from lit_pretrain.modules import LayerPlan, Pretrainer
from lit_pretrain.rules import MarginalisedDenoising
from lit_pretrain.runs import checkpoint
from lit_pretrain.runtime import bursts, lightning_internals

STEPS = 12  # In an epoch of batches of 5.
TRANSFERS = "on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"


@pytest.fixture(autouse=True)
def taken(monkeypatch):
    """Makes bursts as long as they may be, and lists the batches that Lightning didn't fetch."""
    batches, take = [], lightning_internals.take_batch

    def counted(trainer):
        batches.append(lightning_internals.batches_begun(trainer))
        return take(trainer)

    monkeypatch.setattr(bursts, "SECONDS", 1000)
    monkeypatch.setattr(lightning_internals, "take_batch", counted)
    return batches


def stack(kind=Pretrainer):
    solved = LayerPlan(Dense(), MarginalisedDenoising())
    return kind({"h1": solved, "h2": LayerPlan(Dense(5), epochs=2, schedule="linear")})


@pytest.mark.parametrize("limit", [{}, {"max_steps": 17}, {"limit_train_batches": 7}])
def test_weights_steps_and_logs_are_those_of_single_steps(
    train, toy, same, taken, monkeypatch, tmp_path, limit
):
    def fit(name):
        logger = CSVLogger(tmp_path, name, version=0)
        stage = train(stack(), toy(batch_size=5), logger=logger, log_every_n_steps=1, **limit)
        return stage, (tmp_path / name / "version_0/metrics.csv").read_text()

    fast, fast_log = fit("fast")
    assert len(taken) > 10
    monkeypatch.setattr(bursts, "SECONDS", 0)
    slow, slow_log = fit("slow")
    assert same(fast.network, slow.network) and fast_log == slow_log
    assert fast.global_step == slow.global_step


@pytest.mark.parametrize("hook", ["on_train_batch_start", "on_train_batch_end"])
def test_a_callback_that_asks_sees_every_step(pretrainer, train, toy, watch, hook):
    steps = watch(hook, lambda module: module.global_step)
    train(pretrainer(), toy(batch_size=5), steps)
    train(pretrainer(), toy(batch_size=5), LambdaCallback(**{hook: (any_callable := Mock())}))
    assert len(set(steps.seen)) == any_callable.call_count == 4 * STEPS


@pytest.mark.parametrize("hook", TRANSFERS)
def test_a_data_module_that_asks_sees_every_batch(train, toy, hook):
    seen = []

    def record(self, batch, *_):
        seen.append(batch)
        return batch

    train(stack(), type("Own", (toy,), {hook: record})(batch_size=5))
    assert len(seen) == 3 * STEPS


@pytest.mark.parametrize(
    ("setting", "base", "hook"),
    [
        ("plugins", Precision, "optimizer_step"),
        ("strategy", SingleDeviceStrategy, "optimizer_step"),
        ("callbacks", Callback, "on_before_optimizer_step"),
    ],
)
def test_a_part_that_asks_sees_every_update(train, toy, setting, base, hook):
    seen = []

    def record(self, *args, **kwargs):
        seen.append(hook)
        return getattr(base, hook)(self, *args, **kwargs)

    own = type("Own", (base,), {hook: record, "allows_bursts": True})()
    train(stack(), toy(batch_size=5), **{setting: own})
    assert len(seen) == 2 * STEPS


def test_a_profiler_times_every_update(train, toy):
    train(stack(), toy(batch_size=5), profiler=(profiler := SimpleProfiler()))
    assert len(profiler.recorded_durations["optimizer_step"]) == 2 * STEPS


def test_a_subclass_may_bring_its_own_loader(train, toy):
    class Own(Pretrainer):
        def train_dataloader(self):
            return DataLoader(TensorDataset(torch.rand(20, 1, 6, 6)), batch_size=5)

    assert train(Own({"h1": LayerPlan(Dense(5))}), toy()).global_step == 4


@pytest.mark.parametrize(
    "hook", ["training_step", "on_train_batch_start", "on_train_batch_end", *TRANSFERS]
)
def test_a_subclass_that_asks_sees_every_batch(train, toy, hook):
    seen = []

    def record(self, *args):
        seen.append(hook)
        return getattr(Pretrainer, hook)(self, *args)

    train(stack(type("Own", (Pretrainer,), {hook: record})), toy(batch_size=5))
    assert len(seen) == 3 * STEPS


def test_a_subclass_of_our_callback_has_to_allow_them_again(train, toy, taken):
    train(stack(), toy(batch_size=5), type("Own", (Progress,), {})(), enable_progress_bar=True)
    assert not taken


def test_the_progress_bar_counts_every_step(train, toy, taken, capsys):
    train(stack(), toy(batch_size=5), Progress(), enable_progress_bar=True)
    assert taken and f"{2 * STEPS}/{2 * STEPS}" in capsys.readouterr().err


@pytest.mark.parametrize(("seconds", "in_bursts"), [(0, False), (1000, True)])
def test_saves_come_as_often_as_they_were_asked_for(
    train, toy, taken, tmp_path, seconds, in_bursts
):
    train(stack(), toy(batch_size=5), ResumePoint(tmp_path / "last.ckpt", seconds))
    assert bool(taken) == in_bursts


def test_a_save_between_bursts_resumes_exactly(train, toy, same, taken, monkeypatch, tmp_path):
    saves = []
    clock = SimpleNamespace(monotonic=count(step=300).__next__)  # A burst then has four steps.
    monkeypatch.setattr(bursts, "time", clock)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "write", lambda state, _: saves.append(deepcopy(state)))
        patch.setattr(ResumePoint, "allows_bursts", True)
        whole = train(stack(), toy(batch_size=5), ResumePoint(tmp_path / "unused", seconds=0))
    [early] = [state for state in saves if state["global_step"] == 4]
    checkpoint.write(early, tmp_path / "last.ckpt")
    taken.clear()
    resumed = train(stack(), toy(batch_size=5), resume=tmp_path / "last.ckpt")
    assert taken[:3] == [5, 6, 7] and resumed.global_step == 2 * STEPS
    assert same(resumed.network, whole.network)
