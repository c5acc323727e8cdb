"""What a user should know of how their files were read, for the plan and the report alike."""

import warnings
from collections import defaultdict
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lit_pretrain import metrics, pictures
from lit_pretrain.datamodules import Files
from lit_pretrain.datamodules.examples import interleave
from lit_pretrain.datamodules.files.copies import MOST_SEARCHED, repeat_by_chance
from lit_pretrain.layers.input_format import Column

# A column gives the label away if a tree on it alone errs less than this.
GIVEAWAY = 0.03
MOST_TRIED, MOST_LISTED, SHOWN = 2000, 12, 16
ROLES = {
    "label": "The label", "group": "The group", "number": "Numbers", "category": "Categories",
    "ID": "Left out, as IDs", "text": "Left out, as free text", "constant": "Left out, as constant",
    "ignored": "Left out, as asked",
}  # fmt: skip


class Briefing:
    def __init__(self, data: Files) -> None:
        self.data, self.survey, self.dataset = data, data.survey, data.dataset

    @cached_property
    def facts(self) -> dict[str, str]:
        facts = {"Examples": self._examples(), "Target": self._target()}
        if len(shape := self.survey.format.shape) == 3:
            kind = {1: "grey", 3: "in colour"}.get(shape[0], f"with {shape[0]} channels")
            facts["Working size"] = (
                f"{shape[2]} wide and {shape[1]} high, {kind}. Change it with --image-size."
            )
        by_role: dict[str, list[str]] = defaultdict(list)
        for column in self.survey.format.columns:
            by_role[column.role].append(_named(column))
        facts |= {
            title: ", ".join(by_role[role]) for role, title in ROLES.items() if role in by_role
        }
        notes = [note for reader in self.survey.readers.values() for note in reader.notes]
        if notes := notes + self._ties():
            facts["Notes"] = " ".join(notes)
        return facts

    @cached_property
    def warnings(self) -> list[str]:
        """What could make a good result false."""
        found = [
            f"The column {name} alone predicts the label. If it wouldn't be known when a "
            "prediction is needed, the result is too good: leave it out with --ignore."
            for name in self._giveaways()
        ]
        if self.data.options.group:
            return found
        found += [
            f"Several rows share each {column.name}. If they aren't independent, the result is too "
            f"good: add --group {column.name}."
            for column in self.survey.format.columns
            if column.repeats
        ]
        if tight := self.survey.tight_classes:
            found.append(
                f"Within {', '.join(tight[:MOST_LISTED])}, all examples are nearly alike. If they "
                "show one and the same thing, the result is too good."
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
        if not self.survey.format.are_pixels:
            images = images.mean(1, keepdim=True)
            images = (images - images.min()) / (images.max() - images.min() + 1e-12)
        return pictures.png(pictures.grid(images, columns=SHOWN // 2))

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
        survey, rows = self.survey, self.survey.labelled.rows.numpy()
        repeated = int((survey.originals[rows] != np.arange(len(rows))).sum())
        others = int((survey.originals >= 0).sum()) - len(rows)
        fold = self.data.variant(fold=0).parts
        dropped = len(rows) - len(fold.pool) - len(fold.val) - len(fold.test)
        ungrouped = int((survey.index["group"] == "").sum()) if self.data.options.group else 0
        untested = int(((survey.index["part"] == "test") & (survey.index["label"] == "")).sum())
        counted = [
            (repeated, "labelled examples are copies or near-copies of others, and stay with them"),
            (others, "unlabelled ones copy a labelled one, and are held out when it is"),
            (dropped, "labelled ones are left out, as relatives or copies of a held-out one"),
            (ungrouped, "unlabelled ones belong to no group"),
            (untested, "test examples have no label, and are left out"),
        ]
        notes = [f"{count:,} {what}." for count, what in counted if count]
        if repeat_by_chance(survey.labelled):
            notes.append("Rows are often equal by chance, so none is taken for a copy.")
        elif len(rows) > MOST_SEARCHED:
            notes.append(f"With over {MOST_SEARCHED:,} labels, only exact copies are found.")
        return notes

    def _giveaways(self) -> list[str]:
        if not (columns := self.survey.format.inputs):
            return []
        tried = self.dataset.pool.spread(MOST_TRIED * len(columns))
        inputs = tried.inputs()
        return [
            column.name
            for index, column in enumerate(columns)
            if self._error_alone(inputs[:, [index]], tried.labels) < GIVEAWAY
        ]

    def _error_alone(self, values: Tensor, labels: Tensor) -> float:
        from sklearn.model_selection import KFold, cross_val_predict
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        regression = self.dataset.regression
        tree = (DecisionTreeRegressor if regression else DecisionTreeClassifier)(random_state=0)
        with warnings.catch_warnings(action="ignore"):
            folds = KFold(min(3, len(values)), shuffle=True, random_state=0)
            guesses = torch.tensor(
                cross_val_predict(tree, values.numpy(), labels.numpy(), cv=folds)
            )
        return metrics.score("squared_error" if regression else "balanced_error", guesses, labels)


def _named(column: Column) -> str:
    return f"{column.name} ({len(column.categories)})" if column.categories else column.name
