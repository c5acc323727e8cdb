"""Packs the graph into jobs, and the jobs into waves that can run at once.

The packing depends on the study alone, so that results don't depend on the number of workers.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import partial

from lit_pretrain.layers import Network
from lit_pretrain.study.planning.graph import Graph, Stage

MOST_REPLICAS = 12
# Beyond this many weights in all, a step no longer fits in a CPU's cache and replicas stop paying.
MOST_STACKED_WEIGHTS = 2_000_000

Chain = list[Stage]
"""Stages that run one after another in memory. Only the last is stored."""


@dataclass
class Job:
    """Chains of one shape, which train together as replicas."""

    chains: list[Chain]

    @property
    def steps(self) -> int:
        return sum(stage.steps for chain in self.chains for stage in chain)


def waves(graph: Graph, stages: Collection[Stage] | None = None) -> list[list[Job]]:
    """Of some stages, or of all. Each needs only earlier ones, and has its longest jobs first."""
    depths: dict[Stage | None, int] = {}
    alike: dict[tuple[int, Hashable], list[Chain]] = defaultdict(list)
    for stage in filter(partial(_is_stored, graph), graph.stages.values()):
        if stages is not None and stage not in stages:
            continue
        chain = _chain_to(graph, stage)
        depths[stage] = depths.get(chain[0].parent, -1) + 1
        alike[depths[stage], _shape(graph, chain)].append(chain)
    packed: dict[int, list[Job]] = defaultdict(list)
    for (depth, _), chains in alike.items():
        packed[depth] += _pack(chains, _most_replicas(graph, chains[0]))
    return [sorted(packed[depth], key=lambda job: -job.steps) for depth in sorted(packed)]


def _is_stored(graph: Graph, stage: Stage) -> bool:
    if stage.scored or len(stage.children) != 1 or not stage.config.supervised:
        return True
    # The config in `best/` names the weights that its model started from.
    return stage.children[0].scored and graph.design.transitions is None


def _chain_to(graph: Graph, end: Stage) -> Chain:
    chain = [end]
    while chain[0].parent is not None and not _is_stored(graph, chain[0].parent):
        chain.insert(0, chain[0].parent)
    return chain


def _shape(graph: Graph, chain: Chain) -> Hashable:
    classes = graph.bank.get(chain[0].task, chain[0].draw).num_classes
    stages = tuple((stage.config.key, stage.examples, stage.from_last) for stage in chain)
    parent = chain[0].parent
    # The parent's config decides which head and which input shape the chain starts with.
    return classes, stages, chain[-1].scored, chain[-1].refits, parent and parent.config.key


def _pack(chains: list[Chain], most: int) -> Iterable[Job]:
    jobs = math.ceil(len(chains) / most)
    return (Job(chains[index::jobs]) for index in range(jobs))


def _most_replicas(graph: Graph, chain: Chain) -> int:
    # A later increment has the classes of the first, which may lie before the chain.
    firsts = [next(own for own in stage.lineage() if not own.from_last) for stage in chain]
    keys = [stage.config.key for stage in firsts]
    if chain[-1].refits or not all(map(graph.in_replicas.get, keys)):
        return 1
    return max(1, min(MOST_REPLICAS, MOST_STACKED_WEIGHTS // _weights(graph.networks[keys[0]])))


def _weights(network: Network) -> int:
    """Of its layers as they are pretrained, so that all stages of a network are packed alike."""
    whole = Network(network.input_shape, network.layers)
    return 1 + sum(weight.numel() for weight in whole.parameters())
