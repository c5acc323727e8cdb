"""One epoch of `mnist/rbm` through Lightning, against its peers and its bare matrix products."""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from interleave import Stopwatch, interleave, report, whole
from learnergy.models.bernoulli import RBM
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import TensorDataset

from lit_pretrain import training
from lit_pretrain.runtime.memory import keep_freed_memory
from lit_pretrain.settings.parser import stage_parser
from lit_pretrain.training import fit

HIDDEN, BATCH = 500, 128
# Both peers sample the visible units, where our default takes their mean.
SAMPLED = "--model.layers.h1.rule.reconstruction=sample"


def build(root: str, *options: str) -> Any:
    parser = stage_parser()
    flags = ["--data.root", root, "--model.layers.h1.epochs=1", "--trainer.accelerator=cpu"]
    return parser.build(parser.read(["--config", "mnist/rbm", *flags, *options]))


def ours(root: str, *options: str) -> float:
    built, stopwatch = build(root, *options), Stopwatch()
    with tempfile.TemporaryDirectory() as out:
        given = vars(built.trainer) | {"callbacks": [stopwatch]}
        trainer = fit.writing_to(Path(out), built.model, given)
        training.train(built.model, built.data, trainer)
    return stopwatch.seconds


def scikit_learn(images: Tensor) -> None:
    BernoulliRBM(HIDDEN, batch_size=BATCH, n_iter=1, random_state=0).fit(images.numpy())


def learnergy(images: Tensor) -> None:
    model = RBM(n_visible=images.shape[1], n_hidden=HIDDEN, steps=1, momentum=0.9, decay=1e-4)
    model.fit(TensorDataset(images, torch.zeros(len(images))), batch_size=BATCH, epochs=1)


def bare_products(images: Tensor) -> float:
    """Up, down, up and two correlations, on data in the cache and into memory that is reused."""
    visible, weight = images[:BATCH].clone(), torch.randn(HIDDEN, images.shape[1]) / 100
    hidden, fantasy, sums = visible @ weight.T, torch.empty_like(visible), torch.empty_like(weight)
    started = time.perf_counter()
    for _ in range(0, len(images), BATCH):
        torch.mm(visible, weight.T, out=hidden)
        torch.mm(hidden, weight, out=fantasy)
        torch.mm(fantasy, weight.T, out=hidden)
        torch.mm(hidden.T, visible, out=sums)
        torch.mm(hidden.T, fantasy, out=sums)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="The folder that holds MNIST.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    logging.disable(logging.INFO)
    keep_freed_memory()  # As the command line does. The rivals gain from it too.
    torch.set_num_threads(options.threads)
    images = build(options.root).data.split("unlabelled").inputs().flatten(1)
    rivals = {
        "lit-pretrain": lambda: ours(options.root),
        "  with sampled visibles": lambda: ours(options.root, SAMPLED),
        "five bare products": lambda: bare_products(images),
        "scikit-learn BernoulliRBM": whole(lambda: scikit_learn(images)),
        "learnergy RBM": whole(lambda: learnergy(images)),
    }
    with threadpool_limits(options.threads):
        report(interleave(rivals, options.rounds, warm_up=True), "lit-pretrain", options.threads)


if __name__ == "__main__":
    main()
