"""Averaging a bucket, as it is or in 16 bits, which halves what crosses the network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin
from torchtwin.distributed._buckets import GradBucket
from torchtwin.distributed._reductions import all_reduce
from torchtwin.distributed._world import get_world_size

__all__ = [
    "allreduce_hook",
    "bf16_compress_hook",
    "bf16_compress_wrapper",
    "fp16_compress_hook",
    "fp16_compress_wrapper",
]

_Hook = Callable[[Any, GradBucket], Any]


def allreduce_hook(process_group: Any, bucket: GradBucket) -> Any:
    """What happens without a hook."""
    work: Any = all_reduce(bucket.buffer().div_(get_world_size(process_group)), group=process_group, async_op=True)
    return work.get_future().then(lambda future: future.value()[0])


def _compressing(hook: _Hook, dtype: Any) -> _Hook:
    def compressed(state: Any, bucket: GradBucket) -> Any:
        whole = bucket.buffer()
        bucket.set_buffer(whole.to(dtype))
        return hook(state, bucket).then(lambda future: whole.copy_(future.value()))

    return compressed


def fp16_compress_wrapper(hook: _Hook) -> _Hook:
    """The hook, run on a float16 copy of the bucket."""
    return _compressing(hook, torchtwin.float16)


def bf16_compress_wrapper(hook: _Hook) -> _Hook:
    """The hook, run on a bfloat16 copy of the bucket."""
    return _compressing(hook, torchtwin.bfloat16)


def fp16_compress_hook(process_group: Any, bucket: GradBucket) -> Any:
    return fp16_compress_wrapper(allreduce_hook)(process_group, bucket)


def bf16_compress_hook(process_group: Any, bucket: GradBucket) -> Any:
    return bf16_compress_wrapper(allreduce_hook)(process_group, bucket)
