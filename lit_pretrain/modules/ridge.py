"""Ridge regression, and what it would answer for each unit if it hadn't seen that unit."""

from dataclasses import dataclass

import torch
from torch import Tensor

# For rows of about unit length. A tie goes to the first.
PENALTIES = (0.1, 0.3, 0.03, 1.0, 0.01, 3.0, 0.003, 10.0, 0.001)
# As a constant added to every product of rows, it leaves the intercept nearly unpenalised.
INTERCEPT = 100.0
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Problem:
    """What is to be fitted.

    Attributes:
        targets: (examples, outputs).
        weights: Of each example.
        units: Examples that aren't independent share a number, and are held out together.
    """

    targets: Tensor
    weights: Tensor
    units: Tensor


@dataclass(frozen=True)
class Rows:
    """What a head is solved from: (rows, features), (rows, outputs) and each row's weight."""

    features: Tensor
    targets: Tensor
    weights: Tensor

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Solution:
    """The coefficients, (outputs, features), and the intercepts."""

    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weight.T.to(features) + self.bias.to(features)

    def scaled(self, factor: float) -> "Solution":
        return Solution(factor * self.weight, factor * self.bias)


@dataclass(frozen=True)
class Trial:
    """A penalty, its answers for held-out examples, and their weighted mean squared error."""

    penalty: float
    answers: Tensor
    error: float


def best_trial(views: list[Tensor], problem: Problem) -> Trial:
    """Of all penalties, by the closed form for leaving a block of rows out of a kernel regression.

    Args:
        views: Each is (examples, features). All are trained on, and the first is judged.
    """
    count, rows = len(problem.targets), torch.cat(views).double()
    targets, weights = problem.targets.double(), problem.weights.double()
    kernel, blocks = rows @ rows.T + INTERCEPT, _blocks(problem.units.repeat(len(views)))
    every_target = targets.repeat(len(views), 1)

    def trial(penalty: float) -> Trial:
        noise = (penalty / weights).repeat(len(views))
        precision = torch.cholesky_inverse(torch.linalg.cholesky(kernel + noise.diag()))
        dual, misses = precision @ every_target, torch.empty_like(every_target)
        for block in blocks:
            own = precision[block[:, :, None], block[:, None]]
            misses[block] = torch.linalg.solve(own, dual[block])
        error = weights @ misses[:count].square().sum(1) / weights.sum()
        return Trial(penalty, targets - misses[:count], float(error))

    return min(map(trial, PENALTIES), key=lambda tried: tried.error)


def solve(given: Rows, penalty: float) -> Solution:
    rows, targets, weights = given.features, given.targets, given.weights
    shares, targets = (weights / weights.sum()).double(), targets.double()
    centre, level = (shares.to(rows.dtype) @ rows).double(), shares @ targets
    roots = weights.double().sqrt()[:, None]
    wanted = roots * (targets - level)
    if len(rows) <= rows.shape[1]:  # The smaller of the two equivalent systems.
        scaled = roots * (rows - centre)
        gram = scaled @ scaled.T + penalty * torch.eye(len(rows), dtype=torch.float64)
        coefficients = scaled.T @ torch.linalg.solve(gram, wanted)
    else:
        gram = penalty * torch.eye(rows.shape[1], dtype=torch.float64)
        moments = gram.new_zeros(rows.shape[1], targets.shape[1])
        for part in torch.arange(len(rows)).split(ROWS_AT_ONCE):
            scaled = roots[part] * (rows[part] - centre)
            gram, moments = gram + scaled.T @ scaled, moments + scaled.T @ wanted[part]
        coefficients = torch.linalg.solve(gram, moments)
    return Solution(coefficients.T, level - centre @ coefficients)


def _blocks(units: Tensor) -> list[Tensor]:
    """For each size of unit, (units, size): the rows of each."""
    order = units.argsort(stable=True)
    sizes = units[order].unique_consecutive(return_counts=True)[1]
    own_size = sizes.repeat_interleave(sizes)
    return [order[own_size == size].view(-1, size) for size in sizes.unique().tolist()]
