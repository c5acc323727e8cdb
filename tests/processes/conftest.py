import multiprocessing
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from itertools import count
from multiprocessing import forkserver
from pathlib import Path

import pytest
import yaml

PATIENCE = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


class Job:
    """Real processes. They are forked from one that has done the slow imports."""

    def __init__(self, context, work, arguments, folder, environments):
        self.logs = [Path(folder) / f"{next(self.numbers)}.log" for _ in environments]
        shared = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": free_port(),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        self.processes = [
            context.Process(
                target=import_module("jobs").start,
                args=(work, arguments, shared | own, folder, log),
            )
            for own, log in zip(environments, self.logs, strict=True)
        ]
        for process in self.processes:
            process.start()

    numbers = count()

    @property
    def output(self):
        return "".join(log.read_text() for log in self.logs)

    def wait(self, seconds=PATIENCE):
        """The first process's exit status."""
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))
        assert not any(process.is_alive() for process in self.processes), self.output
        return self.processes[0].exitcode

    def after_saves(self, saves, folder):
        """Wait until files in the folder have been saved so many times."""
        deadline, first = time.monotonic() + PATIENCE, stamps(folder)
        seen = set(first)
        while len(seen) < len(first) + saves:
            assert self.processes[0].is_alive() and time.monotonic() < deadline, self.output
            seen |= stamps(folder)
            time.sleep(0.002)

    def kill(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def stamps(folder):
    try:
        return {(path, path.stat().st_mtime_ns) for path in folder.rglob("*.ckpt")}
    except FileNotFoundError:
        return set()


def as_torchrun(rank, ranks):
    place = {"RANK": rank, "LOCAL_RANK": rank, "GROUP_RANK": 0, "TORCHELASTIC_RUN_ID": "test"}
    return {
        k: str(v) for k, v in (place | {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}).items()
    }


@pytest.fixture(scope="session")
def launch(own_data):
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["preloaded"])
    with pytest.MonkeyPatch.context() as patch:  # The server doesn't get this process's path.
        patch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        forkserver.ensure_running()

    def start(work, *arguments, folder, ranks=1, environments=None):
        usual = [as_torchrun(rank, ranks) for rank in range(ranks)] if ranks > 1 else [{}]
        started.append(Job(context, work, list(map(str, arguments)), folder, environments or usual))
        return started[-1]

    yield start
    for job in started:
        if any(process.is_alive() for process in job.processes):
            job.kill()


@pytest.fixture
def config_file(tmp_path):
    def write(config):
        (tmp_path / "given.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return "--config=given.yaml"

    return write


@pytest.fixture
def real_environment(own_data):
    """For commands that start from nothing, as a user's do."""
    folders = [str(Path(sys.modules["own_data"].__file__).parent)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders), "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture
def port():
    return free_port()
