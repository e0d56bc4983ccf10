"""Mixed precision on the CPU."""

from .._names.lazy import namespace
from .autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from .grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
__getattr__, __dir__ = namespace(__name__)
