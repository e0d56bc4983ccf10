"""Image data sets, transforms and grids, under torchvision's names. Pillow loads on first use."""

from .._names.lazy import namespace
from . import datasets, ops, transforms, utils

__all__ = ["datasets", "ops", "transforms", "utils"]
__getattr__, __dir__ = namespace(__name__)
