"""One model, trained by several processes on different data."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torchtwin
from torchtwin import distributed as dist
from torchtwin._C import Tensor
from torchtwin._names.gaps import gap
from torchtwin.distributed._reducer import Reducer
from torchtwin.distributed._world import _get_default_group, member_of
from torchtwin.distributed.algorithms.join import Join, Joinable, JoinHook
from torchtwin.distributed.utils import _broadcast_coalesced, _sync_module_states, _verify_param_shape_across_processes
from torchtwin.nn.modules.batchnorm import SyncBatchNorm
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.sparse import Embedding, EmbeddingBag
from torchtwin.nn.parameter import is_lazy

__all__ = ["DistributedDataParallel"]

_MEGABYTE = 1 << 20


def _find_tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _find_tensors(item)
    elif dataclasses.is_dataclass(value):
        yield from _find_tensors([getattr(value, field.name) for field in dataclasses.fields(value)])


class DistributedDataParallel(Module, Joinable):
    """Starts every rank from rank 0's weights, and averages the gradients in each backward pass.

    `batched_grad_copy` and `check_reduction` change no result, and have no effect.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: list[float] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        Joinable.__init__(self)
        lacking = {
            "delay_all_reduce_named_params": delay_all_reduce_named_params,
            "param_to_hook_all_reduce": param_to_hook_all_reduce,
            "mixed_precision": mixed_precision,
            "device_mesh": device_mesh,
        }
        if given := [name for name, value in lacking.items() if value is not None]:
            raise gap(f"DistributedDataParallel with {given[0]}")
        if (group := member_of(process_group)) is None:
            raise ValueError("DistributedDataParallel: this rank is not in the process group")
        self.module, self.process_group, self.dim = module, group, dim
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self._check_module(device_ids, output_device)
        self.device_ids = self.output_device = None
        self.device, self.device_type = torchtwin.device("cpu"), "cpu"
        self.forward_sync_buffers = (
            broadcast_buffers is not False if forward_sync_buffers is None else forward_sync_buffers
        )
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.skip_all_reduce_unused_params = skip_all_reduce_unused_params
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        # A small first bucket starts the traffic early.
        megabytes = bucket_cap_mb_list or ([1, 25] if bucket_cap_mb is None else [bucket_cap_mb])
        self._limits = [int(each * _MEGABYTE) for each in megabytes]
        self.bucket_bytes_cap, self.broadcast_bucket_size = max(self._limits), 250 * _MEGABYTE
        self._divides_by_all = True
        if init_sync:
            _verify_param_shape_across_processes(group, list(self._trained().values()))
            self._sync_from(0, with_buffers=broadcast_buffers is not False or forward_sync_buffers is not None)
        self._make_reducer()

    def _trained(self) -> dict[str, Tensor]:
        named = self.module.named_parameters()
        return {name: each for name, each in named if each.requires_grad and name not in self.parameters_to_ignore}

    def _check_module(self, device_ids: Any, output_device: Any) -> None:
        if not self._trained():
            raise RuntimeError("DistributedDataParallel: the module has no parameter that requires a gradient")
        if device_ids or output_device:
            raise ValueError(f"DistributedDataParallel: device_ids and output_device are for GPUs, got {device_ids}")
        if any(is_lazy(each) or each.is_meta for each in self._trained().values()):
            raise RuntimeError("DistributedDataParallel: a parameter is lazy or on meta; give it its values first")
        if any(isinstance(part, SyncBatchNorm) for part in self.module.modules()):
            raise ValueError("DistributedDataParallel: SyncBatchNorm is for GPUs; use BatchNorm or GroupNorm")

    def _sync_from(self, rank: int, with_buffers: bool) -> None:
        _sync_module_states(self.module, self.process_group, 0, rank, self.parameters_to_ignore, with_buffers)

    def _make_reducer(self) -> None:
        trained = self._trained()
        tables = [part for part in self.module.modules() if isinstance(part, Embedding | EmbeddingBag) and part.sparse]
        self.reducer = Reducer(
            trained,
            {index for index, each in enumerate(trained.values()) if any(each is table.weight for table in tables)},
            self.process_group,
            self._limits,
            finds_unused=self.find_unused_parameters,
            lends_views=self.gradient_as_bucket_view,
            skips_unused=self.skip_all_reduce_unused_params,
        )
        self.reducer.is_static = self.static_graph

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not _get_default_group():
            raise RuntimeError("DistributedDataParallel: only one on the default group can be pickled or copied")
        return {name: value for name, value in vars(self).items() if name not in ("process_group", "reducer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.process_group = _get_default_group()
        self._make_reducer()

    @property
    def broadcast_buffers(self) -> bool:
        return self.forward_sync_buffers

    @broadcast_buffers.setter
    def broadcast_buffers(self, value: bool) -> None:
        self.forward_sync_buffers = value

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        reduces = torchtwin.is_grad_enabled() and self.require_backward_grad_sync
        if work := Join.notify_join_context(self):
            training = int(work.result()[0])
            self.reducer.divisor = self.process_group.size if self._divides_by_all else lambda: training
        if torchtwin.is_grad_enabled():
            self.reducer._rebuild_buckets()
        self._sync_buffers(is_training=True)
        if self._join_config.enable:
            self._any_rank(reduces)
        output = self.module(*inputs, **kwargs)
        self.require_forward_param_sync = torchtwin.is_grad_enabled() and self.require_backward_grad_sync
        if self.require_forward_param_sync:
            self.reducer.prepare_for_backward(list(_find_tensors(output)) if self.static_graph else [])
        return output

    def _synced_buffers(self) -> list[Tensor]:
        if not (self.require_forward_param_sync and self.forward_sync_buffers):
            return []
        return [buffer for name, buffer in self.module.named_buffers() if name not in self.parameters_to_ignore]

    def will_sync_module_buffers(self) -> bool:
        return bool(self._synced_buffers())

    def _sync_buffers(self, is_training: bool) -> None:
        if buffers := self._synced_buffers():
            _broadcast_coalesced(
                self.process_group, buffers, self._last_of(is_training) if self._join_config.enable else 0
            )

    def _last_of(self, is_candidate: bool) -> int:
        """The highest rank of those that offer themselves."""
        rank = torchtwin.tensor(self.process_group.rank() if is_candidate else -1, device="cpu")
        dist.all_reduce(rank, dist.ReduceOp.MAX, self.process_group)
        return int(rank)

    def _any_rank(self, flag: bool) -> bool:
        return self._last_of(flag) >= 0

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Passes that start inside accumulate on each rank alone. The next one outside averages the sums."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def register_comm_hook(self, state: object, hook: Callable[[Any, dist.GradBucket], Any]) -> None:
        """`hook(state, bucket)` takes the place of averaging. It returns a future of the bucket's new contents."""
        if not callable(hook):
            raise TypeError(f"register_comm_hook: the hook must be callable, got {type(hook).__name__}")
        if self.reducer.hook is not None:
            raise RuntimeError("register_comm_hook: there is a hook already")
        self.reducer.hook = functools.partial(hook, state)

    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, throw_on_early_termination: bool = False
    ) -> Join:
        """A context around a loop that ends sooner on some ranks. All leave it with the last one's weights."""
        return Join(
            [self], enable, throw_on_early_termination, divide_by_initial_world_size=divide_by_initial_world_size
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        self._divides_by_all = kwargs.get("divide_by_initial_world_size", True)
        return _Shadow(self)

    @property
    def join_device(self) -> Any:
        return self.device

    @property
    def join_process_group(self) -> Any:
        return self.process_group

    def _set_static_graph(self) -> None:
        if self.static_graph:
            warnings.warn("DistributedDataParallel: static_graph is set already", stacklevel=2)
        self.static_graph = self.reducer.is_static = True

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(module: Any, params_and_buffers_to_ignore: Iterable[str]) -> None:
        module._ddp_params_and_buffers_to_ignore = list(params_and_buffers_to_ignore)

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        sizes = ", ".join(str(bucket.row.nbytes) for bucket in self.reducer.buckets if not bucket.is_sparse)
        return {"bucket_sizes": sizes, "rank": self.process_group.rank(), "world_size": self.process_group.size()}


class _Shadow(JoinHook):
    """Calls the collectives of `forward` and of the backward pass, in their order."""

    def __init__(self, model: DistributedDataParallel) -> None:
        self.model = model

    def main_hook(self) -> None:
        model = self.model
        model.reducer._rebuild_buckets()
        model._sync_buffers(is_training=False)
        model.require_forward_param_sync = model._any_rank(False)
        if model.require_forward_param_sync:
            model.reducer.shadow_backward()

    def post_hook(self, is_last_joiner: bool) -> None:
        self.model._sync_from(self.model._last_of(is_last_joiner), self.model.forward_sync_buffers)
