"""`suggest`: which examples to label next."""

from lit_pretrain.study.suggestion.command import Request, Suggestions, suggestions

__all__ = ["Request", "Suggestions", "suggestions"]
