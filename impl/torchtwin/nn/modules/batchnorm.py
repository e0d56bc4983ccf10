"""Batch normalisation, and the running statistics that it shares with instance normalisation."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn import init
from torchtwin.nn._types import Device, DType, StateDict
from torchtwin.nn.modules._members import add_parameters
from torchtwin.nn.modules.lazy import LazyModuleMixin
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _settings
from torchtwin.nn.parameter import UninitializedBuffer, is_lazy

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(Module):
    """A scale and shift for each channel, and running statistics. `_dims` are the ranks of input that it takes."""

    _version = 2
    _dims: tuple[int, ...] = ()

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = (num_features,) if affine else None
        add_parameters(self, device, dtype, weight=shape, bias=shape if bias else None)
        for name in ("running_mean", "running_var"):
            self.register_buffer(
                name, torch.empty(num_features, device=device, dtype=dtype) if track_running_stats else None
            )
        self.register_buffer("num_batches_tracked", torch.tensor(0, device=device) if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            for buffer, start in ((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)):
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        init._reset_scale_and_shift(self.weight, self.bias)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._dims:
            wanted = " or ".join(map(str, self._dims))
            raise ValueError(f"{self._get_name()}: needs {wanted} dimensions, but the shape is {tuple(input.shape)}")

    def _load_from_state_dict(
        self, state_dict: StateDict, prefix: str, local_metadata: StateDict, *report: Any
    ) -> None:
        # Checkpoints before version 2, and dicts that lost their metadata, may lack the counter.
        if (local_metadata.get("version") or 1) < 2 and self.track_running_stats:
            count = self.num_batches_tracked
            state_dict.setdefault(
                f"{prefix}num_batches_tracked", torch.tensor(0) if count is None or count.is_meta else count
            )
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *report)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {_settings(self, 'eps momentum affine')}, bias={self.bias is not None}, "
            + _settings(self, "track_running_stats")
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum, training = self.running_mean, self.running_var, self.momentum, self.training
        if training and not self.track_running_stats:
            mean = variance = None
        elif training and (count := self.num_batches_tracked) is not None:
            count.add_(1)
            if momentum is None:
                # Without a momentum, every batch so far counts the same.
                momentum = 1 / count.item()
        from_batch = training or (mean is None and variance is None)
        return F.batch_norm(input, mean, variance, self.weight, self.bias, from_batch, momentum or 0.0, self.eps)


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        if affine:
            add_parameters(self, device, dtype, lazy=True, weight=(), bias=() if bias else None)
        for name in ("running_mean", "running_var") if track_running_stats else ():
            setattr(self, name, UninitializedBuffer(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        if self.num_features and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        self.num_features = input.size(1)
        if waiting := list(filter(is_lazy, (self.weight, self.bias, self.running_mean, self.running_var))):
            for tensor in waiting:
                tensor.materialize((self.num_features,))
            self.reset_parameters()


class BatchNorm1d(_BatchNorm):
    """Normalises each channel over a batch of vectors or sequences; in evaluation, by its running statistics."""

    _dims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel over a batch of images; in evaluation, by its running statistics."""

    _dims = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel over a batch of volumes; in evaluation, by its running statistics."""

    _dims = (5,)


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A BatchNorm1d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm1d
    _dims = BatchNorm1d._dims


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A BatchNorm2d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm2d
    _dims = BatchNorm2d._dims


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A BatchNorm3d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm3d
    _dims = BatchNorm3d._dims


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation of any rank. Like PyTorch's on a CPU, it refuses to train on several processes."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.size(1) == 0:
            raise ValueError(f"SyncBatchNorm: needs a batch of channels, but the shape is {tuple(input.shape)}")
        world = torch.distributed
        if self.training and world.is_initialized() and world.get_world_size(self.process_group) > 1:
            raise ValueError("SyncBatchNorm: only GPUs share their statistics; use BatchNorm or GroupNorm")

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """`module` with each batch norm replaced by a SyncBatchNorm that shares its tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = module.num_features, module.eps, module.momentum, module.affine, module.track_running_stats
            converted = cls(*settings, process_group).train(module.training)
            converted._parameters.update(module._parameters)
            converted._buffers.update(module._buffers)
        for name, child in module.named_children():
            converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted
