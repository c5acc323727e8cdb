"""What a user should know of how their files were read, for the plan and the report alike."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from lit_pretrain import pictures
from lit_pretrain.datamodules import Files
from lit_pretrain.datamodules.examples import interleave
from lit_pretrain.layers.input_format import Column
from lit_pretrain.layers.part import format_shape
from lit_pretrain.study.planning.giveaways import giveaways
from lit_pretrain.wording import MOST_LISTED, listed

MOST_COLUMNS_LISTED, SHOWN = 40, 16
ROLES = {
    "label": "The label", "group": "The group", "number": "Numbers", "category": "Categories",
    "ID": "Left out, as IDs", "text": "Left out, as free text", "constant": "Left out, as constant",
    "time": "Left out, as dates", "ignored": "Left out, as asked",
}  # fmt: skip


class DataSummary:
    def __init__(self, data: Files) -> None:
        self.data, self.survey, self.dataset = data, data.survey, data.dataset

    @cached_property
    def facts(self) -> dict[str, str]:
        facts = {"Examples": self._examples(), "Target": self._target()}
        wanted = self.survey.format
        if len(shape := wanted.shape) == 3:
            kind = {1: "grey", 3: "in colour"}.get(shape[0], f"with {shape[0]} channels")
            facts["Working size"] = (
                f"{shape[2]} wide and {shape[1]} high, {kind}. Change it with --image-size."
            )
        if wanted.span:
            facts["Values"] = self._values()
        by_role: dict[str, list[str]] = defaultdict(list)
        for column in wanted.columns:
            by_role[column.role].append(_named(column))
        return facts | {
            title: listed(by_role[role], MOST_COLUMNS_LISTED)
            for role, title in ROLES.items()
            if role in by_role
        }

    @property
    def alerts(self) -> list[str]:
        """The warnings, for a terminal."""
        return [f"Beware: {warning}" for warning in self.warnings]

    @property
    def asides(self) -> list[str]:
        """The notes, likewise."""
        return [f"Note: {note}" for note in self.notes]

    @cached_property
    def notes(self) -> list[str]:
        """How the reading and the splits bear on the result."""
        return [*self.data.notes, *self._ties()]

    @cached_property
    def warnings(self) -> list[str]:
        """What could make a good result false."""
        found, ties = [], self.survey.ties
        if names := giveaways(self.data):
            subject = f"The column {names[0]}" if len(names) == 1 else f"Each of {listed(names)}"
            found.append(
                f"{subject} alone predicts the label. If it wouldn't be known when a prediction "
                "is needed, the result is too good: leave it out with --ignore."
            )
        if not ties.grouped_by and not self.dataset.regression:
            by_class = pd.Series(ties.are_tight).groupby(self.survey.labelled.labels.numpy())
            shares = by_class.mean()[by_class.size() > 1]
            if tight := [self.dataset.classes[label] for label in shares.index[shares > 0.5]]:
                found.append(
                    f"Within {listed(tight)}, all examples are nearly alike. If they show one and "
                    "the same thing, the result is too good."
                )
        return found

    @cached_property
    def picture(self) -> bytes | None:
        """Some labelled images at the working size, with the classes taking turns."""
        pool = self.dataset.pool
        if len(pool.shape) != 3:
            return None
        order = torch.arange(len(pool))
        images = pool[
            (order if self.dataset.regression else interleave(pool.labels, order))[:SHOWN]
        ].inputs()
        is_plain = self.survey.format.values == "bytes" and pool.shape[0] in (1, 3)
        images = images if is_plain else pictures.stretched(images)
        return pictures.png(pictures.grid(images, columns=SHOWN // 2))

    def _values(self) -> str:
        wanted = self.survey.format
        assert wanted.span is not None
        white = wanted.array.white if wanted.array else 1
        kind = f"Pixels, with {white} for white," if wanted.are_pixels else "Plain numbers"
        stored = f", stored as {format_shape(wanted.array.shape or (1,))}" if wanted.array else ""
        return (
            f"{kind} from {white * wanted.span.low:.5g} to {white * wanted.span.high:.5g}{stored}."
        )

    def _examples(self) -> str:
        data = self.dataset
        parts = {
            "labelled": data.pool, "set aside for validation": data.val, "to test on": data.test,
            "unlabelled": data.unlabelled, "from the source domain": data.source,
        }  # fmt: skip
        return ", ".join(f"{len(part):,} {name}" for name, part in parts.items() if part) + "."

    def _target(self) -> str:
        classes, labels = self.dataset.classes, self.dataset.pool.labels
        if self.dataset.regression:
            return f"{classes[0]}, a quantity from {labels.min():.4g} to {labels.max():.4g}."
        counts = labels.bincount(minlength=len(classes))
        if len(classes) > MOST_LISTED:
            return (
                f"{len(classes):,} classes, of {counts.min():,} to {counts.max():,} examples each."
            )
        return (
            ", ".join(f"{name} ({n:,})" for name, n in zip(classes, counts.tolist(), strict=True))
            + "."
        )

    def _ties(self) -> list[str]:
        survey, ties, rows = self.survey, self.survey.ties, self.survey.labelled.rows.numpy()
        repeated = int((ties.originals[rows] != np.arange(len(rows))).sum())
        others = int((ties.originals >= 0).sum()) - len(rows)
        fold = self.data.variant(fold=0).parts
        dropped = len(rows) - len(fold.pool) - len(fold.val) - len(fold.test)
        untested = int(
            ((survey.index["part"].isin(["val", "test"])) & (survey.index["label"] == "")).sum()
        )
        counts = [
            (repeated, "labelled examples are copies or near-copies of others, and stay with them"),
            (others, "unlabelled ones copy a labelled one, and are held out when it is"),
            (dropped, "labelled ones are left out, as copies or in the group of a held-out one"),
            (ties.common_rows, "rows are common enough to be equal by chance, and aren't copies"),
            (ties.ungrouped, "examples belong to no group"),
            (untested, "validation or test examples have no label, and are left out"),
        ]
        notes = [f"{count:,} {what}." for count, what in counts if count]
        notes += ["--copies none turns the search for copies off."] * bool(repeated or others)
        return [" ".join(notes)] if notes else []


def _named(column: Column) -> str:
    return f"{column.name} ({len(column.categories)})" if column.categories else column.name
