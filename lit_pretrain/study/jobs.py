"""Packs the graph into jobs, and the jobs into waves that can run at once.

The packing depends on the study alone, so that results don't depend on the number of workers.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, partial

from lit_pretrain import identity
from lit_pretrain.layers import Dense, Network
from lit_pretrain.layers.part import Shape
from lit_pretrain.study.graph import Graph, Node
from lit_pretrain.study.procedures import Procedure

MOST_REPLICAS = 12
# Beyond this many weights in all, a step no longer fits in a CPU's cache and replicas stop paying.
MOST_STACKED_WEIGHTS = 2_000_000

# The classes that are known to take a leading replica axis.
REPLICABLE = frozenset({
    "Pretrainer", "FineTuner", "LinearProbe", "Dense", "Bernoulli", "Gaussian", "NoisyReLU",
    "Standardisation", "ContrastNormalisation", "ContrastiveDivergence", "Rollback",
    "Reinitialisation", "MomentumRamp", "MaxNorm", "SGD", "Adam", "AdamW",
})  # fmt: skip
# Each would give the replicas something that they can't share.
PER_REPLICA_SETTINGS = ("learn_sigma", "patience", "batch_norm", "centred", "sparsity")

Chain = list[Node]
"""Stages that run one after another in memory. Only the last is stored."""


@dataclass
class Job:
    """Chains of one shape, which train together as replicas."""

    chains: list[Chain]

    @property
    def steps(self) -> int:
        return sum(node.steps for chain in self.chains for node in chain)


def waves(graph: Graph) -> list[list[Job]]:
    """Each wave needs only earlier ones, and has its longest jobs first."""
    depths: dict[Node | None, int] = {None: -1}
    alike: dict[tuple[int, Hashable], list[Chain]] = defaultdict(list)
    for node in filter(partial(_is_stored, graph), graph.nodes.values()):
        chain = _chain_to(graph, node)
        depths[node] = depths[chain[0].parent] + 1
        alike[depths[node], _shape(graph, chain)].append(chain)
    packed: dict[int, list[Job]] = defaultdict(list)
    for (depth, _), chains in alike.items():
        packed[depth] += _pack(chains, _most_replicas(graph, chains[0]))
    return [sorted(packed[depth], key=lambda job: -job.steps) for depth in sorted(packed)]


def _is_stored(graph: Graph, node: Node) -> bool:
    if node.scored or len(node.children) != 1 or not node.procedure.supervised:
        return True
    # The config in `best/` names the weights that its model started from.
    return node.children[0].scored and graph.design.transitions is None


def _chain_to(graph: Graph, end: Node) -> Chain:
    chain = [end]
    while chain[0].parent is not None and not _is_stored(graph, chain[0].parent):
        chain.insert(0, chain[0].parent)
    return chain


def _shape(graph: Graph, chain: Chain) -> Hashable:
    classes = graph.bank.get(chain[0].task, chain[0].draw).num_classes
    stages = tuple((node.procedure.key, node.examples, node.from_last) for node in chain)
    parent = chain[0].parent
    # The parent's procedure decides which head and which input shape the chain starts with.
    return classes, stages, chain[-1].scored, chain[-1].refits, parent and parent.procedure.key


def _pack(chains: list[Chain], most: int) -> Iterable[Job]:
    jobs = math.ceil(len(chains) / most)
    return (Job(chains[index::jobs]) for index in range(jobs))


def _most_replicas(graph: Graph, chain: Chain) -> int:
    if chain[-1].refits or not all(
        _is_replicable(n.procedure)
        for n in chain[-1].lineage()
        if n in chain or n.procedure.supervised
    ):
        return 1
    data = graph.bank.get(chain[0].task, chain[0].draw)
    if data.metric != "error" or data.input_format.values == "table":
        return 1
    shape = data.dims
    return max(1, min(MOST_REPLICAS, MOST_STACKED_WEIGHTS // _weights(chain[0].procedure, shape)))


@cache
def _is_replicable(procedure: Procedure) -> bool:
    config = [procedure.model, procedure.trainer]
    return not any(
        not part["class_path"].startswith(("lit_pretrain.", "torch.optim."))
        or part["class_path"].rpartition(".")[2] not in REPLICABLE
        or any(part.get("init_args", {}).get(setting) for setting in PER_REPLICA_SETTINGS)
        for part in identity.objects(config)
    )


@cache
def _weights(procedure: Procedure, shape: Shape) -> int:
    """Of a replicable procedure, whose layers are all dense."""
    entries = procedure.model["init_args"]["layers"]
    settings = {name: entry.get("layer", entry)["init_args"] for name, entry in entries.items()}
    layers = {name: Dense(layer["size"]) for name, layer in settings.items()}
    return 1 + sum(weight.numel() for weight in Network(shape, layers).parameters())
