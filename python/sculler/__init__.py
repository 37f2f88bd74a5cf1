"""Trains image models on TPUs, GPUs and CPUs, and lends its loader to PyTorch and JAX."""

from ._loader import Loader
from ._native import Error
from ._notebook import export, find_lr, predict, report, train, validate
from ._pack import pack

__all__ = ["Error", "Loader", "export", "find_lr", "pack", "predict", "report", "train", "validate"]
