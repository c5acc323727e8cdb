"""Data modules. They yield raw data: preprocessing belongs to the network."""

from lit_pretrain.datamodules.base import DataModule, Dataset, Split
from lit_pretrain.datamodules.examples import Examples
from lit_pretrain.datamodules.files import Files
from lit_pretrain.datamodules.mnist import MNIST
from lit_pretrain.datamodules.sample import Sample
from lit_pretrain.datamodules.stl10 import STL10
from lit_pretrain.datamodules.subdomains import Subdomains

__all__ = [
    "MNIST",
    "STL10",
    "DataModule",
    "Dataset",
    "Examples",
    "Files",
    "Sample",
    "Split",
    "Subdomains",
]
