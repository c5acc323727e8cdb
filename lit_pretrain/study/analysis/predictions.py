"""`predictions.csv`, and what the verdict says of it."""

import numpy as np
import pandas as pd
from torch import Tensor

from lit_pretrain import metrics
from lit_pretrain.datamodules import Files
from lit_pretrain.inputs.images.tree import as_text
from lit_pretrain.inputs.list_columns import FROM, INPUT, LABEL, PICKED
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.suspects import review

PREDICTIONS = "predictions.csv"
MOST_NAMED = 3


def table(findings: Findings) -> pd.DataFrame:
    """A row for each labelled example. One that no fold held out has no answer."""
    data, found = findings.design.data, review(findings)
    answers, is_quantity = found.answers, data.dataset.regression
    examples = data.survey.labelled if isinstance(data, Files) else answers.examples

    def in_words(values: Tensor) -> np.ndarray:
        return values.numpy() if is_quantity else np.array(data.classes, object)[values.numpy()]

    rows = examples.rows.tolist()
    known = {INPUT: [data.name_of(r) or str(r) for r in rows], LABEL: in_words(examples.labels)}
    answered = {
        "prediction": in_words(metrics.guesses(answers.scores, is_quantity)),
        "probability": np.nan if is_quantity else found.calibration.confidence(answers.scores),
    }
    frame = pd.DataFrame(known, rows).join(pd.DataFrame(answered, answers.examples.rows.numpy()))
    frame["suspect"] = frame.index.isin(answers.examples.rows[found.suspects].numpy())
    if isinstance(data, Files):
        index = data.survey.index.loc[rows]
        if (index["picked"] != "").any():
            frame[PICKED] = index["picked"]
        if index["purpose"].nunique() > 1:
            frame[FROM] = index["purpose"].map({k: as_text(p.name) for k, p in data.paths.items()})
    return frame.reset_index(drop=True)


def in_words(findings: Findings) -> str | None:
    """For a user's own labels."""
    if not (findings.data_summary and findings.refit):
        return None
    found = review(findings)
    if not (count := len(found.suspects)):
        return None
    names = [
        str(findings.design.data.name_of(int(row)))
        for row in found.answers.examples.rows[found.suspects[:MOST_NAMED]]
    ]
    named = ", ".join(names) + ", …" * (count > MOST_NAMED)
    return (
        f"Of the {len(found.answers):,} labels that were tested, {count:,} may be wrong: {named}. "
        f"See the report or {PREDICTIONS}. Correct a label in your own folders or table, and only "
        "if it really is wrong."
    )
