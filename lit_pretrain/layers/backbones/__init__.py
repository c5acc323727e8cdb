"""Pretrained models from timm, as layers."""
