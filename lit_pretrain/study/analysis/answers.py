"""A method's answers for examples that its models didn't train on."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import torch
from torch import Tensor

from lit_pretrain.datamodules import Examples, Split
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result

# With fewer typical examples, those that `suggest` picked are the better guide, biased as they are.
FEWEST_TYPICAL = 20


@dataclass(frozen=True)
class Answers:
    """One fold after another.

    Attributes:
        units: Examples that aren't independent share a number.
        are_typical: Whether each is of a random sample.
    """

    examples: Examples
    scores: Tensor
    units: Tensor
    are_typical: Tensor

    @classmethod
    def of(cls, findings: Findings, results: list[Result], split: Split) -> "Answers":
        parts = [(data := findings.data_of(r), data.split(split)) for r in results]
        return cls(
            reduce(add, (examples for _, examples in parts)),
            torch.cat([result.scores[split] for result in results]),
            torch.cat([data.units_of(examples) for data, examples in parts]),
            torch.cat([data.are_typical(examples) for data, examples in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, at: Tensor) -> "Answers":
        return Answers(self.examples[at], self.scores[at], self.units[at], self.are_typical[at])

    def __add__(self, other: "Answers") -> "Answers":
        return Answers(
            self.examples + other.examples,
            torch.cat([self.scores, other.scores]),
            torch.cat([self.units, other.units]),
            torch.cat([self.are_typical, other.are_typical]),
        )

    @property
    def labels(self) -> Tensor:
        return self.examples.labels

    @property
    def typical(self) -> "Answers":
        """Those that are, if there are enough."""
        return self[self.are_typical] if self.are_typical.sum() >= FEWEST_TYPICAL else self


def held_out(findings: Findings) -> Answers:
    """Those that chose the method in `best/`. The user's test data isn't among them."""
    arm, best = findings.best_arm, findings.best_result()
    assert arm and best
    results = arm.finished if findings.selection.joins_folds else [best]
    return Answers.of(findings, results, findings.selection.split)


def tested(findings: Findings) -> Answers:
    """Those that its error is estimated from."""
    assert findings.standing
    return Answers.of(findings, findings.standing.finished, "test")
