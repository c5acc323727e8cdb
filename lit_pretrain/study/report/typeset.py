"""A table of text, for a paper or a page. The user's names stay text in both."""

import re

import pandas as pd

LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
}  # fmt: skip


def markdown(table: pd.DataFrame, corner: str) -> str:
    header, *rows = (
        [re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", cell) for cell in row]
        for row in _cells(table, corner)
    )
    lines = [header, ["---", *["---:"] * len(table.columns)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex(table: pd.DataFrame, corner: str) -> str:
    """It needs the booktabs package."""

    def escaped(cell: str) -> str:
        return "".join(LATEX.get(c) or (f"\\{c}" if c in "&%$#_{}" else c) for c in cell)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in _cells(table, corner))
    begin = rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}"
    return "\n".join(
        [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", "\\end{tabular}\n"]
    )


def _cells(table: pd.DataFrame, corner: str) -> list[list[str]]:
    rows = [(corner, *table.columns), *table.itertuples()]
    return [[" ".join(str(cell).split()) for cell in row] for row in rows]
