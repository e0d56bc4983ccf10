"""Image data sets, transforms and grids, under torchvision's names. Pillow loads on first use."""

from . import datasets, ops, transforms, utils

__all__ = ["datasets", "ops", "transforms", "utils"]
