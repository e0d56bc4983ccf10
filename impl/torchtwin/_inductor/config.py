"""The code generator's settings. Any may be assigned, and none changes a result."""

from types import SimpleNamespace

from torchtwin._names.gaps import missing_attribute

__getattr__ = missing_attribute(__name__)

coordinate_descent_tuning = max_autotune = False
triton, cpp = SimpleNamespace(), SimpleNamespace()
