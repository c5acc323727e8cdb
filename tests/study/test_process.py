"""Real workers, with simulated GPUs."""

import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from lit_pretrain.study import process

PATIENCE = 120


def report_gpu(count, pipe):
    torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: count
    torch.cuda.get_device_properties = lambda index: SimpleNamespace(uuid=f"GPU-{index}")
    pipe.send([process.own_gpu("auto") for _ in range(2)])
    pipe.recv()


@pytest.fixture
def start_worker(monkeypatch, tmp_path):
    monkeypatch.setenv("LIT_PRETRAIN_CACHE", str(tmp_path))
    process._claim_gpu.cache_clear()
    context, workers = multiprocessing.get_context("fork"), []

    def start(count, name):
        ours, theirs = context.Pipe()
        workers.append(context.Process(target=report_gpu, args=(count, theirs), name=name))
        workers[-1].start()
        assert ours.poll(PATIENCE)
        first, again = ours.recv()
        assert first == again
        return SimpleNamespace(gpu=first, process=workers[-1], pipe=ours)

    yield start
    for worker in workers:
        worker.kill()
        worker.join()


def test_workers_of_one_name_spread_evenly_over_the_gpus(start_worker):
    workers = [start_worker(3, "Dask Worker process (from Nanny)") for _ in range(5)]
    assert [worker.gpu for worker in workers] == [0, 1, 2, 0, 1]


def test_a_new_worker_takes_the_gpu_of_the_one_that_it_replaces(start_worker):
    _, second = (start_worker(2, f"LokyProcess-{number}") for number in (1, 2))
    second.process.kill()
    second.process.join()
    assert start_worker(2, "LokyProcess-3").gpu == second.gpu


@pytest.mark.parametrize("is_reaped", [True, False])
def test_an_orphan_exits_though_its_parent_id_stays(monkeypatch, is_reaped):
    exited = threading.Event()
    monkeypatch.setattr(os, "_exit", lambda _: exited.set())
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as study:
        monkeypatch.setattr(os, "getppid", lambda: study.pid)
        threading.Thread(target=process._exit_with, args=[study.pid], daemon=True).start()
        assert not exited.wait(0.6)
        study.kill()
        if is_reaped:
            study.wait()
        assert exited.wait(PATIENCE)


KILLER = """
import os, signal
from pathlib import Path
from pytorch_lightning import Callback

class Killer(Callback):
    def on_train_start(self, *_):
        if Path({marker!r}).exists():
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_worker_ends_in_a_message_and_finished_work_is_kept(compare, tiny, tmp_path):
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor().shutdown()  # An earlier test's workers couldn't import the callback.
    (marker := tmp_path / "kill").touch()
    Path("killer.py").write_text(KILLER.format(marker=str(marker)))
    config = tiny(workers=2)
    config["recipes"]["plain"]["callbacks"].append({"class_path": "killer.Killer"})
    del config["methods"]["scratch"]
    run = compare(config)
    assert run.status == 1 and "A worker was killed" in run.err
    kept = {path: path.stat().st_mtime_ns for path in Path("study/stages").glob("*.record")}
    marker.unlink()
    assert compare(config, "--workers=1").status == 0
    assert kept and kept == {path: path.stat().st_mtime_ns for path in kept}
