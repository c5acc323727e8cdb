"""Real workers, with simulated GPUs."""

import multiprocessing
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from lit_pretrain.runtime import workers

PATIENCE = 120


def report_gpu(count, pipe):
    torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: count
    torch.cuda.get_device_properties = lambda index: SimpleNamespace(uuid=f"GPU-{index}")
    pipe.send([workers.own_gpu("auto") for _ in range(2)])
    pipe.recv()


@pytest.fixture
def start_worker(monkeypatch, tmp_path):
    monkeypatch.setenv("LIT_PRETRAIN_CACHE", str(tmp_path))
    workers._claim_gpu.cache_clear()
    context, started = multiprocessing.get_context("fork"), []

    def start(count, name):
        ours, theirs = context.Pipe()
        started.append(context.Process(target=report_gpu, args=(count, theirs), name=name))
        started[-1].start()
        assert ours.poll(PATIENCE)
        first, again = ours.recv()
        assert first == again
        return SimpleNamespace(gpu=first, process=started[-1], pipe=ours)

    yield start
    for worker in started:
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
        threading.Thread(target=workers._exit_with, args=[study.pid], daemon=True).start()
        assert not exited.wait(0.6)
        study.kill()
        if is_reaped:
            study.wait()
        assert exited.wait(PATIENCE)
