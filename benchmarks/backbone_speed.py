"""Features and fine-tuning steps, beside a plain float32 timm loop at the same resolution."""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from interleave import Stopwatch, interleave, report, whole
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suite_tasks import TASKS
from torch import Tensor
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR

from lit_pretrain import FineTuner, training
from lit_pretrain.datamodules import DataModule, Dataset, Examples
from lit_pretrain.datamodules.features import Features
from lit_pretrain.layers import Backbone, Network
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.precision import has_bfloat16
from lit_pretrain.modules.optimisation import rate_factor
from lit_pretrain.noise import Noise
from lit_pretrain.runtime.memory import keep_freed_memory
from lit_pretrain.study.design import backbone_methods as defaults

IMAGES, TIMED, STEPS, BATCH = 600, 48, 30, defaults.TUNING_BATCH
HEAD = Init("normal", 0.02)  # As timm draws a new head.
MEAN, DEVIATION = (
    torch.tensor(values).view(3, 1, 1)
    for values in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
)


class Tiles(DataModule):
    """Some of EuroSAT's: six batches to train on, and the rest to score."""

    def __init__(self, data: Path, size: int) -> None:
        super().__init__(batch_size=BATCH)
        rows = TASKS["eurosat"].parts(data)[0].groupby("label").head(IMAGES // 10)
        pixels = np.stack([Image.open(file).resize((size, size)) for file in rows.file])
        labels = torch.tensor(rows.label.astype("category").cat.codes.to_numpy())
        self.examples = Examples(torch.tensor(pixels).movedim(-1, 1).contiguous(), labels)

    def load(self) -> Dataset:
        known, held = self.examples[: 6 * BATCH], self.examples[6 * BATCH :]
        return Dataset(list("0123456789"), known, held, held)


def extraction(data: Tiles, rounds: int, name: str, size: int) -> None:
    network = Network(data.dims, {"backbone": Backbone(name, size=size)})
    network.layers["backbone"].initialise(None, Noise(0))
    model = timm.create_model(name, pretrained=True, num_classes=0, img_size=size).eval()

    def ours(examples: Examples) -> Tensor:
        with tempfile.TemporaryDirectory() as os.environ["LIT_PRETRAIN_CACHE"]:
            return Features(network)(examples)

    @torch.no_grad()
    def plain(examples: Examples) -> Tensor:
        return torch.cat([model((x - MEAN) / DEVIATION) for x, _ in examples.batches(32)])

    ways = {"ours": ours, "plain timm": plain}
    print(f"Features of {TIMED} images by {name} at {size} pixels")
    timed = {way: whole(partial(work, data.examples[:TIMED])) for way, work in ways.items()}
    report(interleave(timed, rounds, warm_up=True), "ours", torch.get_num_threads())
    known, held = data.dataset.pool, data.dataset.test
    for way, work in ways.items():
        head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        right = head.fit(work(known), known.labels).score(work(held), held.labels)
        print(f"{way}: {1 - right:.1%} error on {len(held)} held-out images")


def fine_tuning(data: Tiles, rounds: int, name: str, size: int) -> None:
    optimizer, errors = partial(torch.optim.AdamW, lr=defaults.CONVOLUTIONAL_RATE), {}
    held = data.dataset.test

    def ours() -> float:
        layers = {"backbone": Backbone(name, size=size)}
        tuner = FineTuner(layers=layers, optimizer=optimizer, schedule="one_cycle", head_init=HEAD)
        length = {"max_steps": STEPS, "limit_val_batches": 0, "accelerator": "cpu"}
        watch = Stopwatch()
        training.train(tuner, data, training.SILENT | length | {"callbacks": [watch]})
        errors.setdefault("ours", []).append(wrong(training.scores(tuner.network, held)))
        return watch.seconds

    def plain() -> float:
        model = timm.create_model(name, pretrained=True, num_classes=10).train()
        steps, known = optimizer(model.parameters()), data.dataset.pool
        schedule = LambdaLR(steps, partial(rate_factor, "one_cycle", steps=STEPS))
        started = time.perf_counter()
        for _ in range(STEPS * BATCH // len(known)):
            for x, y in known[torch.randperm(len(known))].batches(BATCH):
                steps.zero_grad()
                F.cross_entropy(model((x - MEAN) / DEVIATION), y).backward()
                steps.step()
                schedule.step()
        seconds = time.perf_counter() - started
        with torch.no_grad():
            scores = model.eval()((held.inputs() - MEAN) / DEVIATION)
        errors.setdefault("plain timm", []).append(wrong(scores))
        return seconds

    def wrong(scores: Tensor) -> float:
        data.seed = len(errors.get("ours", ()))  # For our next round.
        return float((scores.argmax(1) != held.labels).float().mean())

    print(f"{STEPS} steps of {BATCH} images on {name} at {size} pixels")
    seconds = interleave({"ours": ours, "plain timm": plain}, rounds, warm_up=True)
    report(seconds, "ours", torch.get_num_threads())
    for way, own in errors.items():
        print(
            f"{way}: {np.mean(own):.1%} error on {len(held)} held-out images, with a deviation of "
            f"{100 * np.std(own, ddof=1):.1f} points over {len(own)} runs"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The downloads: see suite_tasks.py.")
    parser.add_argument("--rounds", type=int, default=5)
    options, small = parser.parse_args(), defaults.USUAL_TUNING.size
    print(f"Ours runs {'with' if has_bfloat16(torch.device('cpu')) else 'without'} bfloat16.")
    keep_freed_memory()  # As the command line does. The plain loop gains from it too.
    torch.manual_seed(0)
    large = defaults.FULL_SIZE
    extraction(Tiles(options.data, large), options.rounds, defaults.PROBED, large)
    fine_tuning(Tiles(options.data, small), options.rounds, defaults.TUNED, small)


if __name__ == "__main__":
    main()
