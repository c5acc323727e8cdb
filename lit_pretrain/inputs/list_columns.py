"""The columns of the tables that `suggest` and a study write, and that `--label` takes back."""

import re

OWN_COLUMNS = INPUT, LABEL, PICKED, FROM, CHECK = "input", "label", "picked", "from", "check"
# The values of `picked`. Only the first makes a typical example.
AT_RANDOM, TO_COVER, IN_DOUBT = "random", "coverage", "doubt"
PICKS = frozenset({AT_RANDOM, TO_COVER, IN_DOUBT})
# What keeps a spreadsheet from running a cell.
GUARD = re.compile(r"^'(?=[-=+@])")
