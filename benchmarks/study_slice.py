"""A slice of `white/llr` as a study, against the same stages one `fit` at a time.

The baselines validate in full at each check: through Lightning's validation loop, or in a lean loop
over data that is prepared once. They start no processes, and run each shared stage once. Their cost
is the same for every transition, so they may run fewer: all times are per transition.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import yaml
from interleave import Timed, interleave, report, whole
from pytorch_lightning import Callback, LightningModule, Trainer

from lit_pretrain import configs, training
from lit_pretrain.callbacks import Rollback
from lit_pretrain.layers import Network
from lit_pretrain.study import command, study_parser
from lit_pretrain.study.planning.graph import Graph, Stage
from lit_pretrain.study.planning.tasks import tasks_of


class LightningRollback(Callback):
    """Keeps the best weights by Lightning's own validation."""

    lowest = 1.0

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if (error := float(trainer.callback_metrics["val_error"])) <= self.lowest:
            self.lowest, self.best = error, _weights(module)


class LeanRollback(Callback):
    """Counts the errors on every validation example at every check."""

    def __init__(self, every: int, inputs: torch.Tensor, labels: torch.Tensor) -> None:
        self.every, self.inputs, self.labels, self.fewest = every, inputs, labels, len(labels)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.inputs = module.input_to_trained_part(module.network, self.inputs)

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step % self.every == 0 or trainer.is_last_batch:
            model = module.trained_part(module.network)
            logits = torch.cat([model(chunk) for chunk in self.inputs.split(1000)])
            errors = int((logits.argmax(1) != self.labels).sum())
            if errors <= self.fewest:
                self.fewest, self.best = errors, _weights(module)


def _weights(module: LightningModule) -> dict[str, torch.Tensor]:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def one_at_a_time(graph: Graph, transitions: int, lean: bool) -> None:
    last: dict[Stage, Network] = {}
    tasks = tasks_of(graph.design)[:transitions]
    for stage in (stage for stage in graph.stages.values() if stage.task in tasks):
        stage_config = stage.config
        data = graph.bank.get(stage.task, stage.draw)
        data = data.variant(batch_size=stage_config.batch_size, shuffle=stage_config.shuffle)
        module, trainer = stage_config.build()
        if stage.parent is not None:
            module.start_from(last[stage.parent])
        callbacks = [c for c in trainer["callbacks"] if not isinstance(c, Rollback)]
        if stage.scored:
            every = next(c.every for c in trainer["callbacks"] if isinstance(c, Rollback))
            val = data.split("val")
            if lean:
                callbacks.append(LeanRollback(every, val.inputs(), val.labels))
            else:
                callbacks.append(LightningRollback())
                trainer |= {"limit_val_batches": 1.0, "val_check_interval": every}
        settings = trainer | training.SILENT | {"callbacks": callbacks, "accelerator": "cpu"}
        training.train(module, data, settings)
        last[stage] = Network.rebuild(module.network.describe(), module.network.state_dict())
        if stage.scored:
            module.load_state_dict(callbacks[-1].best)
            for split in ("val", "test", "train"):
                training.scores(module.network, data.split(split))


def as_a_study(graph: Graph) -> None:
    with tempfile.TemporaryDirectory() as out:
        command.run(graph, Path(out))


def each(transitions: int, work: Callable[[], None]) -> Timed:
    return lambda: whole(work)() / transitions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="The folder that holds MNIST.")
    parser.add_argument("--pairs", type=int, default=6, help="Each is two transitions.")
    parser.add_argument("--baseline-transitions", type=int, default=1)
    parser.add_argument("--topology", default="50-50-200")
    parser.add_argument("--labels", type=int, default=8000, help="The last increment.")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    pairs = yaml.safe_load(configs.find("white/llr").read_text())["transitions"]["pairs"]
    study = study_parser()
    flags = {
        "config": "white/llr",
        "data.root": options.root,
        "accelerator": "cpu",
        "topologies": f"[{options.topology}]",
        "labels": f"[{options.labels}]",
        "transitions.pairs": json.dumps(pairs[: options.pairs]),
    }
    graph = command.plan(study, study.read([f"--{key}={value}" for key, value in flags.items()]))
    few = min(options.baseline_transitions, 2 * options.pairs)
    rivals = {
        "study": each(2 * options.pairs, lambda: as_a_study(graph)),
        "fits, Lightning validates": each(few, lambda: one_at_a_time(graph, few, lean=False)),
        "fits, a lean loop validates": each(few, lambda: one_at_a_time(graph, few, lean=True)),
    }
    report(interleave(rivals, options.rounds, warm_up=False), "study", torch.get_num_threads())


if __name__ == "__main__":
    main()
