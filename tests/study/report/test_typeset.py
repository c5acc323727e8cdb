import pandas as pd

from lit_pretrain.study.report import typeset

TABLE = pd.DataFrame({"50 labels": ["1.50 ± 0.20"]}, index=[r"a_b|\c <i>"])


def test_markdown():
    assert typeset.markdown(TABLE, "Error (%)").splitlines() == [
        "| Error (%) | 50 labels |",
        "| --- | ---: |",
        r"| a\_b\|\\c \<i\> | 1.50 ± 0.20 |",
    ]


def test_latex():
    assert typeset.latex(TABLE, "Error (%)").splitlines()[:5] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Error (\%) & 50 labels \\",
        r"\midrule",
        r"a\_b\textbar{}\textbackslash{}c \textless{}i\textgreater{} & 1.50 $\pm$ 0.20 \\",
    ]
