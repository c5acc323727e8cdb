"""`--reuse`: takes stages from another study, and says what came of it."""

from pathlib import Path

from lit_pretrain.errors import require
from lit_pretrain.runs import folder, identity
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Graph, with_classes


def reuse(study: Path, graph: Graph, store: Store) -> str:
    other = Store(study)
    require(other.folder.is_dir(), f"{study} holds no finished stage to reuse.")
    copied = store.copy_from(other, graph.stages.values())
    said = f"Reused {copied:,} of this study's {len(graph.stages):,} stages from {study}"
    return f"{said}." if copied else f"{said}: {_why_none(study, graph, store)}."


def _why_none(study: Path, graph: Graph, store: Store) -> str:
    if shared := list(filter(Store(study).is_done, graph.stages)):
        if all(map(store.is_done, shared)):
            return f"the {len(shared):,} that they share are here already"
        return "it hasn't kept the weights or scores that this one needs"
    stored = folder.stored_identity(study) if (study / folder.IDENTITY).exists() else {}
    ours, users = identity.code_parts(with_classes(graph.config)).values()
    if stored.get("code", ours) != ours:
        return "another version of lit-pretrain made it"
    if stored.get("user code", users) != users:
        return "the code of your own classes differs"
    return "none of its stages has the same settings, data and seed"
