"""The capture's settings. Any may be assigned, and those that scripts read have PyTorch's defaults.

`compile` reads `disable` and `recompile_limit`, and has no use for the rest.
"""

import os as _os

from torchtwin._names.gaps import missing_attribute

__getattr__ = missing_attribute(__name__)

suppress_errors = verbose = capture_scalar_outputs = capture_dynamic_output_shape_ops = False
disable = _os.environ.get("TORCH_COMPILE_DISABLE") == "1"
cache_size_limit = recompile_limit = 8
accumulated_cache_size_limit = accumulated_recompile_limit = 256
optimize_ddp = True
