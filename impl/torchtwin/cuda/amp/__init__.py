"""The older spelling of `amp` for CUDA. Both classes disable themselves."""

from ..._names.lazy import namespace
from .autocast_mode import autocast, custom_bwd, custom_fwd
from .grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]
__getattr__, __dir__ = namespace(__name__)
