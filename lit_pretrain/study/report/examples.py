"""What a single-task study's models look like: their filters, mistakes and suspect labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lit_pretrain import pictures
from lit_pretrain.datamodules import DataModule
from lit_pretrain.layers import Network
from lit_pretrain.layers.input_format import InputFormat
from lit_pretrain.runs.checkpoint import from_checkpoint
from lit_pretrain.study.analysis.answers import Answers, tested
from lit_pretrain.study.analysis.calibration import Calibration, of_the_tests
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.analysis.suspects import review
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Stage

MOST_SHOWN = 60
LARGEST_PICTURE = 128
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
class Example:
    """A user's own has a name, and an image has a PNG. Only a class has the last two."""

    name: str
    picture: bytes | None
    label: str
    guess: str
    probability: float | None = None
    second_guess: str | None = None


@dataclass(frozen=True)
class Mistakes:
    tested: int
    wrong: int
    right_at_second_guess: int
    shown: list[Example]


@dataclass(frozen=True)
class Suspects:
    count: int
    shown: list[Example]


def filters(findings: Findings, store: Store) -> Filters | None:
    """Of each method that fine-tunes a network of ours: after pretraining, and at some budgets."""
    design, budgets = findings.design, findings.budgets[-MOST_BUDGETS_DRAWN:]
    drawn: dict[str, dict[str, bytes]] = {}
    reinitialised = {}
    for arm in findings.arms:
        stages, result = design.methods[arm.method].stages, arm.results[0]
        layer = stages[-1].finetune and next(iter(design.networks[arm.network].layers), None)
        if layer and arm.labels in budgets and not (result.failure or arm.outside):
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


def mistakes(findings: Findings) -> Mistakes | None:
    """Of the answers that stand for the best model."""
    data = findings.design.data
    if findings.standing is None or data.dataset.regression:
        return None
    answers, calibration = tested(findings), of_the_tests(findings)
    ranked, surest = _ranked(answers), calibration.confidence(answers.scores).neg().argsort()
    wrong = surest[(ranked[:, 0] != answers.labels)[surest]]
    second = int((ranked[:, 1:2] == answers.labels[:, None]).sum())
    return Mistakes(len(answers), len(wrong), second, _shown(data, answers[wrong], calibration))


def suspects(findings: Findings) -> Suspects | None:
    """Among a user's own labels."""
    if not (findings.data_summary and findings.refit):
        return None
    found = review(findings)
    shown = _shown(findings.design.data, found.answers[found.suspects], found.calibration)
    return Suspects(len(found.suspects), shown)


def _ranked(answers: Answers) -> Tensor:
    """A stable sort breaks ties as the argmax behind the reported error does."""
    return answers.scores.argsort(dim=1, descending=True, stable=True)


def _shown(data: DataModule, answers: Answers, calibration: Calibration) -> list[Example]:
    answers, shown = answers[torch.arange(min(len(answers), MOST_SHOWN))], []
    ranked, confidence = _ranked(answers), calibration.confidence(answers.scores)
    for place, example in enumerate(answers.examples.inputs()):
        row, label = int(answers.examples.rows[place]), answers.labels[place]
        name = data.name_of(row) or f"Example {row}"
        picture = _draw_example(example, data.input_format)
        if data.dataset.regression:
            shown.append(Example(name, picture, f"{label:.5g}", f"{answers.scores[place, 0]:.5g}"))
            continue
        truth, guess, second = (data.classes[own] for own in (label, *ranked[place, :2]))
        second_guess = second if data.num_classes > 2 else None
        shown.append(Example(name, picture, truth, guess, float(confidence[place]), second_guess))
    return shown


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


def _draw_example(example: Tensor, wanted: InputFormat) -> bytes | None:
    inputs = example.cpu().float()[None]
    small = inputs if wanted.signal else pictures.thumbnails(inputs, LARGEST_PICTURE)
    tiles = pictures.of_examples(small, wanted)
    return None if tiles is None else pictures.png(tiles[0].expand(3, -1, -1))
