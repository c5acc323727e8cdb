"""Builds each method's networks untrained, so that no fault waits for hours of pretraining."""

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.layers import Network
from lit_pretrain.layers.backbones import hub
from lit_pretrain.modules import Classifier
from lit_pretrain.study.planning.graph import Graph, Stage


def dry_run(graph: Graph) -> None:
    """Fills the graph's `networks` and `in_replicas`."""
    for task, stage in {cell.task: cell.candidates[cell.labels] for cell in graph.cells}.items():
        for split in ("val", "test") if graph.design.data.inner_validation else ():
            if not graph.bank.get(task, stage.draw).split(split):
                raise DataError(f"The data has no {split} examples, which a study needs.")
    built: dict[tuple[str, ...], Network] = {}
    for cell in graph.cells:
        lineage = cell.candidates[cell.labels].lineage()
        # A later increment has the network and the classes of the first.
        stages = [stage for stage in lineage if not stage.from_last and not stage.config.is_rival]
        path: tuple[str, ...] = ()
        for stage in reversed(stages):
            parent, path = built.get(path), (*path, stage.config.key)
            try:
                built[path] = built.get(path) or _build(graph, stage, parent)
            except (ConfigError, DataError) as error:
                raise type(error)(f"Method {cell.method} on {cell.network}: {error}") from None


def _build(graph: Graph, stage: Stage, parent: Network | None) -> Network:
    (module, trainer), key = stage.config.build(), stage.config.key
    if parent is not None:
        module.start_from(parent)
    with hub.without_downloads():
        module.prepare(graph.bank.get(stage.task, stage.draw), trainer["callbacks"])
    if isinstance(module, Classifier):
        module.new_optimizer()
    module.network.untrained.clear()
    has_obstacle = module.replica_obstacle(trainer["callbacks"]) is not None
    graph.in_replicas[key] = graph.in_replicas.get(key, True) and not has_obstacle
    graph.networks[key] = module.network
    return module.network
