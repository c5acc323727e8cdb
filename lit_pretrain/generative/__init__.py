"""A pretrained network as a model of its data. Plain PyTorch."""

from lit_pretrain.generative.likelihoods import Likelihood, likelihood
from lit_pretrain.generative.restoration import denoise, fill_in, reconstruct
from lit_pretrain.generative.sampling import sample

__all__ = ["Likelihood", "denoise", "fill_in", "likelihood", "reconstruct", "sample"]
