"""Convolutional pretraining in one process and in two, each with one thread and batches of 128."""

import argparse
import multiprocessing
import os
import socket
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from interleave import Stopwatch, interleave, report

from lit_pretrain import training
from lit_pretrain.runtime.memory import keep_freed_memory
from lit_pretrain.settings.parser import stage_parser

EXAMPLES = 7680


def rank_seconds(root: str, ranks: int, port: int, rank: int) -> float:
    """Of both layers of `mnist/cdbn-pretrain`, from the first step to the last."""
    if ranks > 1:  # As Lightning starts its own processes.
        os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    torch.set_num_threads(1)
    keep_freed_memory()
    parser, stopwatch = stage_parser(), Stopwatch()
    flags = [
        f"--data.root={root}",
        f"--data.labels={EXAMPLES}",
        "--data.batch_size=128",
        "--model.split=train",
    ]
    built = parser.build(parser.read(["--config", "mnist/cdbn-pretrain", *flags]))
    settings = {"accelerator": "cpu", "devices": ranks, "callbacks": [stopwatch]}
    training.train(built.model, built.data, training.SILENT | settings)
    return stopwatch.seconds


def seconds(root: str, ranks: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    with ProcessPoolExecutor(ranks, multiprocessing.get_context("fork")) as pool:
        return max(pool.map(partial(rank_seconds, root, ranks, port), range(ranks)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--root", default="data", help="The folder that holds MNIST.")
    options = parser.parse_args()
    timed = partial(seconds, options.root)
    rivals = {"two processes": partial(timed, 2), "one process": partial(timed, 1)}
    report(interleave(rivals, options.rounds, warm_up=False), "two processes", 2)


if __name__ == "__main__":
    main()
