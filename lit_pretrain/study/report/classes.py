"""Which classes the best method confuses."""

import numpy as np

from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.report.tables import Entry, Table

MOST_CLASSES_ACROSS = 30


def confusion(findings: Findings) -> Table | None:
    """A row for each true class: its recall, and how often each class was guessed for it."""
    data, results = findings.design.data, findings.standing.finished if findings.standing else []
    if data.dataset.regression or not results:
        return None
    counts = np.zeros((data.num_classes, data.num_classes), int)
    for result in results:
        truths = findings.data_of(result).split("test").labels.numpy()
        np.add.at(counts, (truths, np.asarray(result.guesses)), 1)

    def row(truth: int) -> dict[str, Entry]:
        right, total = counts[truth, truth], counts[truth].sum()
        entries = {
            "Recall": Entry(f"{right / total:.1%}" if total else "–", (f"{right:,} of {total:,}",))
        }
        for guess, name in enumerate(
            data.classes if data.num_classes <= MOST_CLASSES_ACROSS else ()
        ):
            share = counts[truth, guess] / max(total, 1)
            merit = share if guess == truth else -min(1.0, 3 * share)
            entries[f"as {name}"] = Entry(
                f"{counts[truth, guess]:,}" if share else "·", merit=merit
            )
        return entries

    return Table("True class", {name: row(truth) for truth, name in enumerate(data.classes)})
