"""`best/`: the winning model, as a run folder."""

from pathlib import Path

from lit_pretrain.layers import Network
from lit_pretrain.runs import checkpoint, folder, identity
from lit_pretrain.runs.files import write_json
from lit_pretrain.settings.parser import Config, as_yaml
from lit_pretrain.study.execution.familiarity import familiarity_of
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Graph, Stage

BEST = "best"


def write_best(
    stage: Stage, network: Network, scores: dict[str, float], graph: Graph, store: Store
) -> None:
    """The stage's network, with the familiarity that it gains here."""
    network.familiarity = familiarity_of(network, graph.bank.get(stage.task, stage.draw))
    start = store.path(stage.parent.key, stage.parent_weights).resolve() if stage.parent else None
    share = store.record(stage.key).get("share")
    out, config = store.folder.parent / BEST, fit_config(stage, graph.config["data"], start, share)
    folder.describe(out, {"config": identity.config_hash(config)}, as_yaml(config))
    write_json(out / folder.METRICS, scores)
    checkpoint.save(network, out / checkpoint.MODEL)


def fit_config(
    stage: Stage, data: Config, start: Path | None, share: float | None = None
) -> Config:
    """The config with which `fit` repeats a stage of a single-task study, or its refit."""
    stage_config, draw = stage.config.refitted(share) if share else stage.config, stage.draw
    settings = {
        "labels": "all" if stage.refits else draw.labels,
        "earlier_labels": draw.earlier_labels,
        "fold": draw.fold,
        "batch_size": stage_config.batch_size,
        "shuffle": stage_config.shuffle,
    }
    data = data | {"init_args": data.get("init_args", {}) | settings}
    if stage_config.is_rival:  # `fit` can't repeat it, but `test` can score it.
        return {"seed_everything": draw.seed, "data": data}
    model = stage_config.model["init_args"] | {"pretrained": start and str(start)}
    return {
        "seed_everything": draw.seed,
        "model": stage_config.model | {"init_args": model},
        "data": data,
        "trainer": stage_config.trainer,
    }
