"""What a network is: units, layers, preprocessing and the whole. Plain PyTorch."""

from lit_pretrain.layers.convolutional import Convolutional
from lit_pretrain.layers.dense import Dense
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.network import Network
from lit_pretrain.layers.patch_preprocessing import PatchContrastNormalisation, PatchWhitening
from lit_pretrain.layers.preprocessing import (
    Binarisation,
    ContrastNormalisation,
    Preprocessing,
    Standardisation,
    ZCAWhitening,
)
from lit_pretrain.layers.probabilistic_pooling import ProbabilisticMaxPooling
from lit_pretrain.layers.rbm import RBM, Gradients
from lit_pretrain.layers.table_encoding import TableEncoding
from lit_pretrain.layers.units import Bernoulli, Gaussian, NoisyReLU, Units

__all__ = [
    "RBM",
    "Bernoulli",
    "Binarisation",
    "ContrastNormalisation",
    "Convolutional",
    "Dense",
    "Gaussian",
    "Gradients",
    "Init",
    "Network",
    "NoisyReLU",
    "PatchContrastNormalisation",
    "PatchWhitening",
    "Preprocessing",
    "ProbabilisticMaxPooling",
    "Standardisation",
    "TableEncoding",
    "Units",
    "ZCAWhitening",
]
