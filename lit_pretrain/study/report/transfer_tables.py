"""The tables of White (2014), section 6, from a transfer study's `results.csv`.

Each function takes that file as `pandas.read_csv` gives it, or `Findings.table`. Figures are
fractions. Unless it says otherwise, a table has a row for each budget and a column for each
network, and is NaN where no transition finished.
"""

import math

import pandas as pd

PAPERS_BUDGET = 2000
# results.csv keeps seven digits, so averages that are equal may differ by this much.
TIE = 2e-7


def paired(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """A row for each network, budget and transition, from the folds in which both finished.

    `improvement` is (control − method) / control. It is NaN if no fold finished, and −∞ if only
    the method made mistakes. `failed` counts the folds that were left out.
    """
    runs = results.assign(transition=_transitions(results))
    keys = ["network", "labels", "transition", "fold"]
    ours, theirs = (
        runs.loc[runs["method"].astype(str) == name, [*keys, "test_error"]]
        for name in (method, control)
    )
    # A method with one network meets the other on each of its networks.
    if theirs["network"].nunique() == 1:
        theirs = theirs.drop(columns="network")
    elif ours["network"].nunique() == 1:
        ours = ours.drop(columns="network")
    folds = ours.merge(theirs.rename(columns={"test_error": "control_error"}))
    errors = ["test_error", "control_error"]
    folds["failed"] = folds[errors].isna().any(axis=1)
    folds.loc[folds["failed"], errors] = math.nan
    groups = folds.groupby(keys[:-1], sort=False)
    pairs = groups[errors].mean().assign(failed=groups["failed"].sum()).reset_index()
    gain = pairs["control_error"] - pairs["test_error"]
    return pairs.assign(improvement=(gain / pairs["control_error"]).mask(gain.abs() < TIE, 0.0))


def share_improved(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """Table 1: the share of finished transitions in which the method's error is strictly lower."""
    pairs = paired(results, method, control)
    improvement = pairs["improvement"]
    return _by_budget(pairs, improvement.gt(0).astype(float).where(improvement.notna()), "mean")


def mean_improvement(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """Figure 10: the mean over the transitions whose improvement is finite."""
    pairs = paired(results, method, control)
    return _by_budget(pairs, _finite(pairs["improvement"]), "mean")


def improvement_deviation(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """Figure 10: the sample standard deviation over the same transitions."""
    pairs = paired(results, method, control)
    return _by_budget(pairs, _finite(pairs["improvement"]), "std")


def failed_pairs(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """How many pairs of runs every table leaves out, because one of the two failed."""
    pairs = paired(results, method, control)
    return _by_budget(pairs, pairs["failed"], "sum")


def unbounded_losses(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """How many transitions the mean leaves out, because only the method made mistakes."""
    pairs = paired(results, method, control)
    return _by_budget(pairs, pairs["improvement"] == -math.inf, "sum")


def nearest_budget(results: pd.DataFrame, labels: int = PAPERS_BUDGET) -> int:
    return int(min(sorted(set(results["labels"])), key=lambda budget: abs(budget - labels)))


def improvement_by_transition(
    results: pd.DataFrame, method: str, control: str, labels: int = PAPERS_BUDGET
) -> pd.DataFrame:
    """Table 2: a row for each transition at the nearest budget, best first on average."""
    pairs = paired(results, method, control)
    pairs = pairs[pairs["labels"] == nearest_budget(results, labels)]
    table = pairs.pivot(index="transition", columns="network", values="improvement")
    order = table.mean(axis=1).sort_values(ascending=False, kind="stable").index
    return table.loc[order, pairs["network"].unique()]


def generalisation(results: pd.DataFrame) -> pd.DataFrame:
    """Table 3: by method, the `share` of `finished` runs with test error ≤ training error."""
    finished = results["test_error"].notna()
    no_worse = (results["test_error"] <= results["train_error"]).astype(float).where(finished)
    runs = results.assign(no_worse=no_worse, failed=~finished)
    return runs.groupby("method", sort=False).agg(
        share=("no_worse", "mean"), finished=("no_worse", "count"), failed=("failed", "sum")
    )


def best_transitions(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """Table 4, left: the name of the transition with the greatest improvement."""
    return _first_transitions(paired(results, method, control), ascending=False)


def worst_transitions(results: pd.DataFrame, method: str, control: str) -> pd.DataFrame:
    """Table 4, right: the name of the transition with the least."""
    return _first_transitions(paired(results, method, control), ascending=True)


def _first_transitions(pairs: pd.DataFrame, ascending: bool) -> pd.DataFrame:
    ranked = pairs.dropna().sort_values("improvement", ascending=ascending, kind="stable")
    firsts = ranked.drop_duplicates(["network", "labels"])
    return _by_budget(pairs, firsts["transition"], "first")


def _by_budget(pairs: pd.DataFrame, values: pd.Series, statistic: str) -> pd.DataFrame:
    groups = pairs.assign(value=values).groupby(["labels", "network"])
    return groups["value"].agg(statistic).unstack()[pairs["network"].unique()]


def _finite(values: pd.Series) -> pd.Series:
    return values.mask(values == -math.inf)


def _transitions(results: pd.DataFrame) -> pd.Series:
    """Such as `01234 → 56789`, with spaces only if a class has a longer name."""
    source, target = (results[side].fillna("").astype(str) for side in ("source", "target"))
    if all(len(name) == 1 for classes in {*source, *target} for name in classes.split()):
        source, target = source.str.replace(" ", ""), target.str.replace(" ", "")
    return source + " → " + target
