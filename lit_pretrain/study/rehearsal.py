"""Builds each method's networks untrained, so that no fault waits for hours of pretraining."""

from lit_pretrain.callbacks import Reinitialisation
from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.layers import Network
from lit_pretrain.modules import Classifier
from lit_pretrain.study import worker
from lit_pretrain.study.graph import Graph, Node


def rehearse(graph: Graph) -> dict[str, Network]:
    """The networks, by the key of their procedure."""
    for task, node in {cell.task: cell.candidates[cell.labels] for cell in graph.cells}.items():
        for split in ("val", "test"):
            if not graph.bank.get(task, node.draw).split(split):
                raise DataError(f"The data has no {split} examples, which a study needs.")
    built: dict[tuple[str, ...], Network] = {}
    for cell in {(cell.method, cell.network): cell for cell in graph.cells}.values():
        stages = [
            node
            for node in cell.candidates[cell.labels].lineage()
            if not node.from_last and not node.procedure.is_rival
        ]
        path: tuple[str, ...] = ()
        for node in reversed(stages):
            parent, path = built.get(path), (*path, node.procedure.key)
            try:
                built[path] = built.get(path) or _build(graph, node, parent)
            except (ConfigError, DataError) as error:
                raise type(error)(f"Method {cell.method} on {cell.network}: {error}") from None
    return {path[-1]: network for path, network in built.items()}


def _build(graph: Graph, node: Node, parent: Network | None) -> Network:
    stage, trainer = worker.build(node.procedure, graph.config["data"])
    for callback in trainer["callbacks"]:
        if isinstance(callback, Reinitialisation) and callback.epoch == 0:
            stage.replaced_layers.update(callback.layers)
    if parent is not None:
        stage.start_from(parent)
    stage.prepare(graph.bank.get(node.task, node.draw))
    if isinstance(stage, Classifier):
        stage.new_optimizer()
    stage.network.untrained.clear()
    return stage.network
