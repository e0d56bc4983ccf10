"""Training in several processes, on MPI. Importing this starts no MPI, and neither does a group of one."""

# ruff: noqa: F403
from torchtwin._names.lazy import namespace
from torchtwin.distributed import distributed_c10d
from torchtwin.distributed._buckets import GradBucket
from torchtwin.distributed._kinds import DistBackendError, DistError, DistNetworkError, DistStoreError
from torchtwin.distributed.distributed_c10d import *

__all__ = ["DistBackendError", "DistError", "DistNetworkError", "DistStoreError", "GradBucket", "is_available"]
__all__ += distributed_c10d.__all__
__getattr__, __dir__ = namespace(__name__)


def is_available() -> bool:
    """True. Without the extra `distributed`, it is a group of several ranks that raises."""
    return True
