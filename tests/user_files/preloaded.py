"""The slow start that the tests' processes share, done once before they are forked."""

import gc
from importlib import import_module

from lit_pretrain.runs import identity
from lit_pretrain.study import study_parser

for name in ("jobs", "lit_pretrain.study.report.page", "lit_pretrain.cli.fit", "torch._dynamo"):
    import_module(name)
identity.our_code()
study_parser()
gc.freeze()
