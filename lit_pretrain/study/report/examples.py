"""What a single-task study's models look like: their filters, and their mistakes."""

from dataclasses import dataclass

from torch import Tensor

from lit_pretrain import pictures, training
from lit_pretrain.layers import Network
from lit_pretrain.runs.checkpoint import from_checkpoint
from lit_pretrain.study.findings import Arm, Findings
from lit_pretrain.study.graph import Node
from lit_pretrain.study.results import Result
from lit_pretrain.study.store import Store

MOST_MISTAKES_SHOWN = 24


@dataclass(frozen=True)
class Filters:
    """PNGs of a layer's filters, by caption.

    Attributes:
        reinitialised: Whether the method resets this layer, and so may not start from these.
    """

    result: Result
    layer: str
    reinitialised: bool
    pictures: dict[str, bytes]


@dataclass(frozen=True)
class Mistake:
    """A test example, by its position. It has a PNG if it is an image."""

    position: int
    picture: bytes | None
    truth: str
    guess: str
    second_guess: str


@dataclass(frozen=True)
class Mistakes:
    result: Result
    tested: int
    wrong: int
    right_at_second_guess: int
    shown: list[Mistake]


def filters(findings: Findings, store: Store) -> Filters | None:
    """Of the best pretrained method that fine-tunes, and of its from-scratch control."""
    methods = findings.design.methods
    arms = [
        arm
        for arm in findings.arms
        if arm.labels == findings.budgets[-1]
        and arm.finished
        and methods[arm.method].stages[-1].finetune
        and findings.design.networks[arm.network].layers
    ]
    arms.sort(key=lambda arm: (not arm.treated, arm.failed, arm.val_error))
    arm = next((arm for arm in arms if _pretraining(arm.finished[0])), None)
    if arm is None:
        return None
    stages = methods[arm.method].stages
    result = min(arm.finished, key=lambda result: result.val_error)
    nodes = {
        f"{arm.name}, before fine-tuning": _pretraining(result),
        f"{arm.name}, after fine-tuning": result.node,
    }
    controls = [a for a in arms if a.network == arm.network and not _pretraining(a.finished[0])]
    controls.sort(key=lambda control: methods[control.method].stages[-1] != stages[-1])
    if controls:
        nodes[f"{controls[0].name}, from random weights"] = _in_fold(controls[0], result).node
    layer = next(iter(findings.design.networks[arm.network].layers))
    drawn = {
        caption: picture
        for caption, node in nodes.items()
        if node and (picture := _draw_filters(_network(store, node), layer))
    }
    reinitialised = any(layer in (step.reinitialise or ()) for step in stages)
    return Filters(result, layer, reinitialised, drawn) if drawn else None


def mistakes(findings: Findings, store: Store) -> Mistakes | None:
    """Of the model in `best/`."""
    result = findings.best_result()
    if result is None:
        return None
    network = _network(store, result.node)
    test = findings.graph.bank.get(result.node.task, result.node.draw).split("test")
    # A stable sort breaks ties as the argmax behind the reported error does.
    ranked = training.logits(network, test).argsort(dim=1, descending=True, stable=True)
    wrong = (ranked[:, 0] != test.labels).nonzero().flatten()
    first = wrong[:MOST_MISTAKES_SHOWN]
    shown = [
        Mistake(
            position,
            _draw_example(example),
            *(network.classes[label] for label in (test.labels[position], *ranked[position, :2])),
        )
        for position, example in zip(first.tolist(), test[first].inputs(), strict=True)
    ]
    second = int((ranked[:, 1:2] == test.labels[:, None]).sum())
    return Mistakes(result, len(test), len(wrong), second, shown)


def _pretraining(result: Result) -> Node | None:
    return next((node for node in result.node.lineage() if not node.procedure.supervised), None)


def _in_fold(arm: Arm, like: Result) -> Result:
    """The arm's result on the same labels or, if that one failed, its first."""
    return min(arm.finished, key=lambda result: result.cell.fold != like.cell.fold)


def _network(store: Store, node: Node) -> Network:
    return from_checkpoint(store.weights(node.key, "best")).eval()


def _draw_filters(network: Network, name: str) -> bytes | None:
    layer = network.layers[name]
    layer.fold()  # As fine-tuning does first, so that a learned σ doesn't pass for a change.
    picture = pictures.filters(layer)
    return None if picture is None else pictures.png(picture)


def _draw_example(example: Tensor) -> bytes | None:
    if example.ndim != 3:
        return None
    image = example.cpu().float()
    if len(image) != 3:
        image = image.mean(0).expand(3, -1, -1)
    low, high = image.min().clamp(max=0), image.max().clamp(min=1)
    return pictures.png((image - low) / (high - low))
