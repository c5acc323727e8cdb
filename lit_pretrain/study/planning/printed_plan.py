"""The plan that `compare` prints before it trains: the data, the models, the time and the disk."""

import math
import textwrap
import time

import torch

from lit_pretrain import metrics
from lit_pretrain.datamodules import Files
from lit_pretrain.layers import Backbone, Network
from lit_pretrain.layers.backbones import hub
from lit_pretrain.layers.looking import looking
from lit_pretrain.modules import LinearProbe, PropagatedProbe, RidgeProbe, SelfTrainer
from lit_pretrain.runs.private import cache_folder
from lit_pretrain.runtime import workers
from lit_pretrain.study.planning.data_summary import DataSummary
from lit_pretrain.study.planning.graph import Graph, Stage
from lit_pretrain.study.planning.network_summary import networks_in_words
from lit_pretrain.wording import counted

# Seconds on one core: to start a worker, to start a stage, and for the overhead of a step.
WORKER, STAGE, STEP = 10.0, 0.3, 0.002
# A training step costs about this many forward passes.
PASSES = 3
# A probe looks at each image about so often, with its crops, flips and turns.
VIEWS = 5
RIVAL_SECONDS_PER_LABEL = 0.01
# The winner's refit and its learning curve.
WITH_THE_WINNER = 1.35


class PrintedPlan:
    """Of a study of a user's own files.

    Args:
        pretrained: How many of the pretraining stages an earlier study has done, and of how many.
    """

    def __init__(self, graph: Graph, pretrained: tuple[int, int]) -> None:
        self.graph, self.networks, self.pretrained = graph, graph.networks, pretrained

    def text(self, data_summary: DataSummary) -> str:
        design, data = self.graph.design, data_summary.data
        folds = max(map(design.folds_at, design.labels))
        how = "cross-validation" if data.cross_validates else "training"
        facts = data_summary.facts | {
            "Metric": f"The error is {metrics.MEANINGS[data.metric]}.",
            **self._networks(),
            **self._backbones(),
            "Methods": f"{', '.join(design.chosen_methods)}, in {folds} folds of {how}. The best "
            "is then refitted on all labels.",
            **self._reused(),
            "Expected": f"{self._time()}. {self._disk(data)}.",
        }
        lines = [
            *(f"{title}: {fact}" for title, fact in facts.items()),
            *data_summary.alerts,
            *data_summary.asides,
        ]
        return "\n".join(
            textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)
            for line in lines
        )

    def _networks(self) -> dict[str, str]:
        return {f"Network {name}": f"{own}." for name, own in networks_in_words(self.graph).items()}

    def _backbones(self) -> dict[str, str]:
        """With what it will download."""
        stages = self.graph.stages.values()
        names = dict.fromkeys(name for s in stages for name in s.config.sources.downloads.values())
        facts = {"Outside weights": "; ".join(map(_with_licence, names)) + "."} if names else {}
        if missing := [hub.repository_of(name) for name in names if not hub.cached_weights(name)]:
            facts["To download"] = f"{', '.join(missing)}, from Hugging Face."
        return facts

    def _reused(self) -> dict[str, str]:
        (kept, stages), sentences = self.pretrained, []
        if any(stage.config.sources.outside_weights for stage in self.graph.stages.values()):
            sentences.append("A frozen backbone's features of any image that it has seen before.")
        if stages:
            sentences.append(f"{kept:,} of {counted(stages, 'pretraining')}, from earlier studies.")
        if kept < stages:
            sentences.append(
                "One is only reused if it saw exactly the same examples, so never one that is now "
                "tested."
            )
        return {"Reused": " ".join(sentences)} if sentences else {}

    def _time(self) -> str:
        design, stages = self.graph.design, self.graph.stages.values()
        with workers.isolated():
            forward = {key: _seconds_per_example(network) for key, network in self.networks.items()}
        at_once = design.workers or workers.usable_workers(design.accelerator)
        work = sum(self._seconds(stage, forward.get(stage.config.key, 0.0)) for stage in stages)
        minutes = math.ceil((WORKER + WITH_THE_WINNER * work / at_once) / 60)
        if gpus := min(workers.gpu_count(design.accelerator), at_once):
            return f"About {counted(minutes, 'minute')} on {counted(gpus, 'GPU')}, at a CPU's speed"
        return f"About {counted(minutes, 'minute')} on {counted(at_once, 'CPU core')}"

    def _seconds(self, stage: Stage, forward: float) -> float:
        stage_config = stage.config
        if stage_config.is_rival:
            return STAGE + RIVAL_SECONDS_PER_LABEL * stage.examples
        module, batch = stage_config.build()[0], float(stage_config.batch_size)
        if isinstance(module, RidgeProbe):
            seen = VIEWS * stage.examples
            if isinstance(module, PropagatedProbe):  # Its twin has paid for the labelled images.
                pool = len(self.graph.bank.get(stage.task, stage.draw).split("unlabelled"))
                seen = min(pool, module.most_unlabelled or pool)
            # The folds share their features.
            return STAGE + seen * forward / self.graph.design.folds_at("pool")
        if isinstance(module, LinearProbe):
            return STAGE + stage.steps * STEP + 2 * stage.examples * forward
        if isinstance(module, SelfTrainer):
            batch += module.unlabelled_batch * (1 + 1 / PASSES)
        passes = PASSES if stage_config.supervised else PASSES / 3  # One layer learns at a time.
        return STAGE + stage.steps * (STEP + passes * batch * forward)

    def _disk(self, data: Files) -> str:
        storage = data.survey.storage
        prepared = math.prod(storage.shape) * storage.dtype.itemsize
        sizes = {
            k: sum(t.nbytes for t in n.state_dict().values()) for k, n in self.networks.items()
        }
        stored = (stage for stage in self.graph.stages.values() if stage.weights_wanted)
        weights = sum(sizes.get(stage.config.key, 0) for stage in stored)
        weights += 2 * max(sizes.values(), default=0)  # The refit, and its copy in best/.
        return (
            f"About {math.ceil(1 + weights / 1e6):,} MB for the study, and "
            f"{math.ceil(prepared / 1e6):,} MB of prepared data in {cache_folder()}"
        )


def _with_licence(name: str) -> str:
    return f"{name}, under the licence {hub.settings_of(name).license or 'on its model card'}"


def _seconds_per_example(network: Network) -> float:
    is_slow = any(isinstance(layer, Backbone) for layer in network.layers.values())
    batch, rounds = (2, 2) if is_slow else (32, 3)
    inputs, times = torch.zeros(batch, *network.shape_for(after_preprocessing=True)), []
    for _ in range(rounds):
        started = time.process_time()
        with looking(network):
            network.ascend(None, inputs)
        times.append(time.process_time() - started)
    return min(times) / batch
