"""What a single-task study's models look like: their filters, and their mistakes."""

from dataclasses import dataclass

from torch import Tensor

from lit_pretrain import pictures, training
from lit_pretrain.layers import Network
from lit_pretrain.runs.checkpoint import from_checkpoint
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Stage

MOST_MISTAKES_SHOWN = 60
MOST_BUDGETS_DRAWN = 3
PRETRAINED = "After pretraining"


@dataclass(frozen=True)
class Filters:
    """PNGs of the first layer's filters in the first fold, by method and then by column.

    Attributes:
        reinitialised: The methods that reset this layer, and so don't start from their picture.
    """

    columns: list[str]
    pictures: dict[str, dict[str, bytes]]
    reinitialised: list[str]


@dataclass(frozen=True)
class Mistake:
    """A test example, by its position. A user's own has a name, and an image has a PNG."""

    position: int
    name: str | None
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
    """Of each method that fine-tunes: after pretraining, and at each of the largest budgets."""
    design, budgets = findings.design, findings.budgets[-MOST_BUDGETS_DRAWN:]
    drawn: dict[str, dict[str, bytes]] = {}
    reinitialised = {}
    for arm in findings.arms:
        stages, result = design.methods[arm.method].stages, arm.results[0]
        layer = stages[-1].finetune and next(iter(design.networks[arm.network].layers), None)
        if layer and arm.labels in budgets and not result.failure:
            shown = {PRETRAINED: _pretraining(result), f"{arm.labels:,} labels": result.stage}
            for column, stage in shown.items():
                if stage and (picture := _draw_filters(_network(store, stage), layer)):
                    drawn.setdefault(arm.name, {})[column] = picture
            reinitialised[arm.name] = any(layer in (spec.reinitialise or ()) for spec in stages)
    columns = [PRETRAINED, *(f"{labels:,} labels" for labels in budgets)]
    columns = [column for column in columns if any(column in row for row in drawn.values())]
    return (
        Filters(columns, drawn, [name for name in drawn if reinitialised[name]]) if drawn else None
    )


def mistakes(findings: Findings, store: Store) -> Mistakes | None:
    """Of the best method's best fold."""
    result = findings.best_result()
    if result is None or findings.design.data.dataset.regression:
        return None
    network = _network(store, result.stage)
    data = findings.data_of(result)
    test = data.split("test")
    # A stable sort breaks ties as the argmax behind the reported error does.
    ranked = training.scores(network, test).argsort(dim=1, descending=True, stable=True)
    wrong = (ranked[:, 0] != test.labels).nonzero().flatten()
    first = wrong[:MOST_MISTAKES_SHOWN]
    shown = [
        Mistake(
            position,
            data.name_of(int(test.rows[position])),
            _draw_example(example, data.input_format.values == "bytes"),
            *(network.classes[label] for label in (test.labels[position], *ranked[position, :2])),
        )
        for position, example in zip(first.tolist(), test[first].inputs(), strict=True)
    ]
    second = int((ranked[:, 1:2] == test.labels[:, None]).sum())
    return Mistakes(result, len(test), len(wrong), second, shown)


def _pretraining(result: Result) -> Stage | None:
    return next((stage for stage in result.stage.lineage() if not stage.config.supervised), None)


def _network(store: Store, stage: Stage) -> Network:
    return from_checkpoint(store.weights(stage.key, "best")).eval()


def _draw_filters(network: Network, name: str) -> bytes | None:
    layer = network.layers[name]
    # As fine-tuning does first, so that a learned σ doesn't pass for a change.
    layer.make_feed_forward()
    picture = pictures.filters(layer)
    return None if picture is None else pictures.png(picture)


def _draw_example(example: Tensor, is_a_picture: bool) -> bytes | None:
    if example.ndim != 3:
        return None
    image = example.cpu().float()
    image = image if is_a_picture and len(image) in (1, 3) else pictures.stretched(image)
    return pictures.png(image.expand(3, -1, -1))
