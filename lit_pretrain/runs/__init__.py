"""Run folders and checkpoints. Plain PyTorch."""

from lit_pretrain.runs.checkpoint import load, save

__all__ = ["load", "save"]
