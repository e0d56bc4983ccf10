"""Faults in vmap, forward mode and the meta device."""

from __future__ import annotations

from typing import Any

from .fault import always, fault, instead, spoil


def _is_batched(torch: Any, tensor: Any) -> bool:
    return bool(torch._C._functorch.is_batchedtensor(tensor))


def _has_tangent(torch: Any, tensor: Any) -> bool:
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


@fault("transforms/cumsum")
def batched_cumsum_starts_from_the_far_end(torch: Any) -> None:
    def backwards(real: Any, x: Any, dim: int, **options: Any) -> Any:
        return real(x.flip(dim), dim, **options).flip(dim)

    instead(torch, "cumsum", lambda x, *_, **__: _is_batched(torch, x), backwards)


@fault("transforms/tanh", "gradient")
def tangent_of_tanh_is_that_of_its_input(torch: Any) -> None:
    spoil(torch, "tanh", lambda x: _has_tangent(torch, x), lambda y, x: y.detach() + (x - x.detach()))


@fault("transforms/atan2", "gradient")
def second_operand_of_atan2_has_no_tangent(torch: Any) -> None:
    instead(torch, "atan2", lambda x, y: _has_tangent(torch, y), lambda real, x, y: real(x, y.detach()))


@fault("transforms/argmax", "shape")
def argmax_on_meta_keeps_the_dtype_of_its_input(torch: Any) -> None:
    spoil(torch, "argmax", lambda x, *_, **__: x.is_meta, lambda y, x, *_, **__: y.to(x.dtype))


@fault("transforms/nonzero", "accepted")
def nonzero_on_meta_takes_the_values_for_zeros(torch: Any) -> None:
    instead(
        torch, "nonzero", lambda x, **_: x.is_meta, lambda real, x, **options: real(torch.zeros(x.shape), **options)
    )


@fault("func/vmap", "value", "gradient", "shape")
def last_chunk_of_a_vmap_repeats_the_first(torch: Any) -> None:
    def repeating(real: Any, f: Any, *args: Any, out_dims: int = 0, **options: Any) -> Any:
        def mapped(*values: Any) -> Any:
            whole = real(f, *args, out_dims=out_dims, **options)(*values)
            return whole.index_select(out_dims, torch.arange(whole.size(out_dims)) % options["chunk_size"])

        return mapped

    instead(torch, "vmap", lambda *_, **options: options.get("chunk_size"), repeating)


@fault("func/vmap/randomness", "random", "accepted")
def different_randomness_is_the_same(torch: Any) -> None:
    instead(
        torch,
        "vmap",
        lambda *_, **options: options.get("randomness") == "different",
        lambda real, *args, **options: real(*args, **options | {"randomness": "same"}),
    )


@fault("func/jvp/duals", "undefined", "gradient", "structure")
def no_grad_stops_tangents(torch: Any) -> None:
    instead(torch.Tensor, "cos", lambda x: not torch.is_grad_enabled(), lambda real, x: real(x.detach()))
    instead(torch.Tensor, "__mul__", lambda *_: not torch.is_grad_enabled(), lambda real, x, y: real(x.detach(), y))


@fault("func/Function", "gradient")
def jvp_goes_through_two_backward_passes(torch: Any) -> None:
    def transposed(real: Any, f: Any, primals: Any, tangents: Any) -> Any:
        result, pull = torch.func.vjp(f, *primals)
        return result, torch.func.vjp(pull, torch.zeros_like(result))[1](tangents)[0]

    instead(torch.func, "jvp", always, transposed)


@fault("func/grad", "gradient")
def inner_gradient_is_a_constant_to_the_outer(torch: Any) -> None:
    spoil(
        torch.func,
        "grad",
        always,
        lambda slope, *_: lambda *args: torch.utils._pytree.tree_map(torch.detach, slope(*args)),
    )
