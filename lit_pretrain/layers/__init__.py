"""What a network is: its layers, its preprocessing and the whole. Plain PyTorch."""

from lit_pretrain.layers.backbones.backbone import Backbone
from lit_pretrain.layers.cautious import Cautious
from lit_pretrain.layers.competitive import Competitive
from lit_pretrain.layers.forest import Forest
from lit_pretrain.layers.initialisation import Init
from lit_pretrain.layers.layer import Gradients, Layer
from lit_pretrain.layers.module_layer import ModuleLayer
from lit_pretrain.layers.network import Network
from lit_pretrain.layers.preprocessing.as_signal import AsSignal
from lit_pretrain.layers.preprocessing.patches import PatchContrastNormalisation, PatchWhitening
from lit_pretrain.layers.preprocessing.resize import Resize
from lit_pretrain.layers.preprocessing.steps import (
    Binarisation,
    ContrastNormalisation,
    Preprocessing,
    Standardisation,
    ZCAWhitening,
)
from lit_pretrain.layers.preprocessing.table_encoding import TableEncoding
from lit_pretrain.layers.random_kernels import RandomKernels
from lit_pretrain.layers.rbm.convolutional import Convolutional
from lit_pretrain.layers.rbm.dense import Dense
from lit_pretrain.layers.rbm.probabilistic_pooling import ProbabilisticMaxPooling
from lit_pretrain.layers.rbm.rbm import RBM
from lit_pretrain.layers.rbm.units import Bernoulli, Gaussian, NoisyReLU, Units

__all__ = [
    "RBM",
    "AsSignal",
    "Backbone",
    "Bernoulli",
    "Binarisation",
    "Cautious",
    "Competitive",
    "ContrastNormalisation",
    "Convolutional",
    "Dense",
    "Forest",
    "Gaussian",
    "Gradients",
    "Init",
    "Layer",
    "ModuleLayer",
    "Network",
    "NoisyReLU",
    "PatchContrastNormalisation",
    "PatchWhitening",
    "Preprocessing",
    "ProbabilisticMaxPooling",
    "RandomKernels",
    "Resize",
    "Standardisation",
    "TableEncoding",
    "Units",
    "ZCAWhitening",
]
