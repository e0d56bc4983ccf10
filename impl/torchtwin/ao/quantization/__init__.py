"""Dynamic quantization, with its observers and configurations."""

from torchtwin._names.lazy import namespace
from torchtwin.ao.quantization import observer, qconfig
from torchtwin.ao.quantization._dynamic import get_default_dynamic_quant_module_mappings, quantize_dynamic
from torchtwin.ao.quantization.observer import *  # noqa: F403
from torchtwin.ao.quantization.qconfig import *  # noqa: F403

__all__ = ["get_default_dynamic_quant_module_mappings", "quantize_dynamic"]
__all__ += observer.__all__
__all__ += qconfig.__all__
__getattr__, __dir__ = namespace(__name__)
