"""Compares a method with itself under other seeds, twenty times, and counts the verdicts."""

import argparse
import contextlib
import io
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from sklearn.datasets import load_breast_cancer

from lit_pretrain.study import command, read_study
from lit_pretrain.study.analysis import results
from lit_pretrain.study.analysis.arms import Arm, Comparison
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.execution.scheduler import Scheduler
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Graph

PAIRS = 20
# Trained this briefly, the method differs much from seed to seed.
CONFIG = yaml.safe_load("""
labels: [pool]
folds: 5
workers: 1
networks:
  net: {layers: {h1: {layer: {class_path: Dense, init_args: {size: 16, hidden: NoisyReLU}}}}}
recipes:
  brief:
    model:
      class_path: FineTuner
      init_args: {optimizer: {class_path: Adam, init_args: {lr: 0.01}}}
    steps: 20
methods:
  scratch: {stages: [finetune: brief]}
""")


def arm(first: Graph, seed: int, store: Store) -> Arm:
    graph = Graph(first.design, first.config, seed)
    with contextlib.redirect_stderr(io.StringIO()):
        Scheduler(graph, store).run()
    return Findings(graph, results.gather(graph, store, {})).arms[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=100, help="Of the table's 569 rows.")
    table = load_breast_cancer(as_frame=True).frame.sample(
        parser.parse_args().labels, random_state=0
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "data.csv", index=False)
        (folder / "study.yaml").write_text(yaml.safe_dump(CONFIG))
        flags = [
            f"--config={folder / 'study.yaml'}",
            f"--data={folder / 'data.csv'}",
            "--label=target",
        ]
        first = command.plan(*read_study(flags)[:2])
        arms = [arm(first, seed, Store(folder)) for seed in range(2 * PAIRS)]
    gains = [Comparison(*pair).gain for pair in zip(arms[:PAIRS], arms[PAIRS:], strict=True)]
    print(dict(Counter(gain.verdict for gain in gains)))
    print(f"Gains from {min(g.mean for g in gains):+.2%} to {max(g.mean for g in gains):+.2%}")


if __name__ == "__main__":
    main()
