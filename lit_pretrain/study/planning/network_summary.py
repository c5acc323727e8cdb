"""What a study's networks are made of, for the plan and the report alike."""

from lit_pretrain.layers import Backbone, Layer
from lit_pretrain.layers.part import format_shape
from lit_pretrain.study.planning.graph import Graph


def networks_in_words(graph: Graph) -> dict[str, str]:
    """Those that have layers, by their names in the config."""
    # The latest stage has the last word, since a source may have another shape.
    lineages = ((c.network, [*c.candidates[c.labels].lineage()]) for c in graph.cells)
    stages = ((name, stage) for name, lineage in lineages for stage in reversed(lineage))
    built = ((name, graph.networks.get(stage.config.key)) for name, stage in stages)
    stacks = {name: network.layers for name, network in built if network and network.layers}
    return {
        name: ", ".join(_in_words(*named) for named in layers.items())
        for name, layers in stacks.items()
    }


def _in_words(name: str, layer: Layer) -> str:
    if isinstance(layer, Backbone):
        return f"{layer.name} at {layer.size} pixels"
    return f"{name} ({format_shape(layer.output_shape)})"
