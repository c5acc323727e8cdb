"""`compare`: methods as lists of stages, run across label budgets and folds, and judged."""

from lit_pretrain.study.command import compare
from lit_pretrain.study.design.flags import read_study, study_parser

__all__ = ["compare", "read_study", "study_parser"]
