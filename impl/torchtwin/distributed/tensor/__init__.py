"""Of sharded tensors there are only the placements, which other packages make as they are imported."""

from torchtwin._names.lazy import namespace
from torchtwin.distributed.tensor.placement_types import Partial, Placement, Replicate, Shard

__all__ = ["Partial", "Placement", "Replicate", "Shard"]
__getattr__, __dir__ = namespace(__name__)
