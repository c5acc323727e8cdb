"""`best/`: the model that validates best, as a run folder."""

from pathlib import Path

from lit_pretrain import identity
from lit_pretrain.parsing import Config, as_yaml
from lit_pretrain.runs import checkpoint, folder
from lit_pretrain.runs.files import write_json
from lit_pretrain.study.graph import Graph, Node
from lit_pretrain.study.store import Store

BEST = "best"


def write_best(
    node: Node, scores: dict[str, float], graph: Graph, store: Store, study: Path
) -> None:
    start = store.path(node.parent.key, node.parent_weights).resolve() if node.parent else None
    share = store.record(node.key).get("share")
    out, config = study / BEST, fit_config(node, graph.config["data"], start, share)
    folder.describe(out, {"config": identity.config_hash(config)}, as_yaml(config))
    write_json(out / folder.METRICS, scores)
    checkpoint.write(store.weights(node.key, "best"), out / checkpoint.MODEL)


def fit_config(node: Node, data: Config, start: Path | None, share: float | None = None) -> Config:
    """The config with which `fit` repeats a stage of a single-task study, or its refit."""
    procedure, draw = node.procedure.refitted(share) if share else node.procedure, node.draw
    settings = {
        "labels": "all" if node.refits else draw.labels,
        "earlier_labels": draw.earlier_labels,
        "fold": draw.fold,
        "batch_size": procedure.batch_size,
        "shuffle": procedure.shuffle,
    }
    model = procedure.model["init_args"] | {"pretrained": start and str(start)}
    return {
        "seed_everything": draw.seed,
        "model": procedure.model | {"init_args": model},
        "data": data | {"init_args": data.get("init_args", {}) | settings},
        "trainer": procedure.trainer,
    }
