"""The capture's settings. Any may be assigned, and those that scripts read have PyTorch's defaults."""

from torchtwin._names.gaps import missing_attribute

__getattr__ = missing_attribute(__name__)

suppress_errors = verbose = disable = capture_scalar_outputs = capture_dynamic_output_shape_ops = False
cache_size_limit = recompile_limit = 8
accumulated_cache_size_limit = accumulated_recompile_limit = 256
optimize_ddp = True
