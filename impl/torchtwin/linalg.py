"""Linear algebra on matrices and stacks of them."""

from torchtwin._api.linalg import *  # noqa: F403
from torchtwin._names import lazy as _lazy
from torchtwin._ops.linalg.stacks import LinAlgError as LinAlgError

__getattr__, __dir__ = _lazy.namespace(__name__)
