"""PyTorch's code generator is missing. Scripts can still assign its settings."""

from torchtwin._names.gaps import missing_attribute

from . import config as config

__getattr__ = missing_attribute(__name__)
