"""Ops that compute the wrong thing, for some arguments or in some forms of the call."""

from __future__ import annotations

from typing import Any

from .fault import always, fault, instead, spoil


@fault("ops/std")
def std_rounds_its_correction(torch: Any) -> None:
    def wrong(real: Any, *args: Any, correction: float, **kwargs: Any) -> Any:
        return real(*args, correction=int(correction), **kwargs)

    instead(torch, "std", lambda *_, correction, **k: correction % 1, wrong)


@fault("ops/remainder")
def remainder_truncates_int16(torch: Any) -> None:
    instead(torch, "remainder", lambda a, b: a.dtype == torch.int16, lambda real, a, b: torch.fmod(a, b))


@fault("ops/floor_divide")
def floor_divide_truncates_by_a_scalar(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return torch.div(a, b, rounding_mode="trunc")

    instead(torch, "floor_divide", lambda a, b: type(b) is int and not a.is_floating_point(), wrong)


@fault("ops/round")
def round_takes_halves_away_from_zero(torch: Any) -> None:
    spoil(torch, "round", lambda x: x.dtype == torch.float64, lambda y, x: torch.where(x.frac() == 0.5, x.ceil(), y))


@fault("ops/argmax")
def argmax_takes_the_last_tie(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int, **kwargs: Any) -> Any:
        return x.shape[dim] - 1 - real(x.flip(dim), dim, **kwargs)

    instead(torch, "argmax", lambda x, dim, **k: x.dtype == torch.float32 and x.shape[dim] and "out" not in k, wrong)


@fault("ops/index_put")
def index_put_does_not_accumulate_repeats(torch: Any) -> None:
    def wrong(real: Any, x: Any, indices: Any, values: Any, **_: Any) -> Any:
        return real(x, indices, x[tuple(indices)] + values)

    instead(torch, "index_put", lambda *_, accumulate: accumulate, wrong)


@fault("ops/take")
def take_clamps_negative_indices(torch: Any) -> None:
    instead(torch, "take", lambda x, i: (i == -1).any(), lambda real, x, i: real(x, i.clamp(min=0)))


@fault("ops/nn.functional.max_pool2d")
def max_pool_pads_with_zeros(torch: Any) -> None:
    def when(x: Any, *, padding: Any, return_indices: bool, **_: Any) -> Any:
        return padding and not return_indices and x.max() < 0

    spoil(torch.nn.functional, "max_pool2d", when, lambda y, *_, **k: y.clamp(min=0))


@fault("ops/vdot")
def vdot_does_not_conjugate(torch: Any) -> None:
    instead(torch, "vdot", lambda a, b: a.dtype == torch.complex128, lambda real, a, b: torch.dot(a, b))


@fault("ops/nn.functional.cross_entropy")
def ignored_targets_count_in_the_mean(torch: Any) -> None:
    def when(x: Any, target: Any, *, ignore_index: int, reduction: str = "mean", **_: Any) -> Any:
        return reduction == "mean" and (target == ignore_index).any()

    def wrong(y: Any, x: Any, target: Any, *, ignore_index: int, **_: Any) -> Any:
        return y * (target != ignore_index).float().mean()

    spoil(torch.nn.functional, "cross_entropy", when, wrong)


@fault("ops/nn.functional.layer_norm")
def layer_norm_adds_eps_outside_the_root(torch: Any) -> None:
    def wrong(real: Any, *args: Any, eps: float = 1e-5) -> Any:
        return real(*args, eps=eps * eps)

    instead(torch.nn.functional, "layer_norm", lambda x, *_, eps=1e-5: eps < 1e-3 and 0 < x.var() < 0.01, wrong)


@fault("ops/nn.functional.avg_pool2d")
def avg_pool_always_counts_padding(torch: Any) -> None:
    def wrong(real: Any, *args: Any, **kwargs: Any) -> Any:
        return real(*args[:5], True, *args[6:], **kwargs)

    instead(torch.nn.functional, "avg_pool2d", lambda *args, **_: not args[5], wrong)


@fault("ops/nn.functional.interpolate.nearest")
def nearest_resize_samples_at_centres(torch: Any) -> None:
    def wrong(real: Any, *args: Any, **kwargs: Any) -> Any:
        return real(*args, **kwargs | {"mode": "nearest-exact"})

    instead(torch.nn.functional, "interpolate", lambda x, *_, mode, **k: mode == "nearest" and x.ndim == 4, wrong)


@fault("ops/linalg.svd")
def svd_flips_one_factor_alone(torch: Any) -> None:
    spoil(
        torch.linalg, "svd", lambda x, **k: x.ndim > 2 and "out" not in k, lambda y, *_, **k: type(y)((-y[0], *y[1:]))
    )


@fault("ops/topk")
def topk_repeats_an_index_among_ties(torch: Any) -> None:
    def wrong(y: Any, x: Any, k: int, dim: int = -1, *_: Any) -> Any:
        values, indices = y[0].movedim(dim, -1), y[1].clone().movedim(dim, -1)
        indices[..., 1] = torch.where(values[..., 0] == values[..., 1], indices[..., 0], indices[..., 1])
        return type(y)((y[0], indices.movedim(-1, dim)))

    spoil(torch, "topk", lambda x, k, *_: k > 1 and x.dtype == torch.float32, wrong)


@fault("ops/sub")
def the_sub_method_ignores_alpha(torch: Any) -> None:
    instead(torch.Tensor, "sub", lambda a, b, alpha: True, lambda real, a, b, alpha: real(a, b))


@fault("ops/pow")
def the_reflected_pow_operator_swaps_nothing(torch: Any) -> None:
    instead(torch.Tensor, "__rpow__", always, lambda real, a, b: a**b)


@fault("ops/lt")
def lt_truncates_a_float_scalar_for_integers(torch: Any) -> None:
    def when(a: Any, b: Any) -> Any:
        return type(b) is float and not a.is_floating_point()

    instead(torch, "lt", when, lambda real, a, b: real(a, int(b)))


@fault("ops/mean")
def mean_is_wrong_over_two_dims_that_are_apart(torch: Any) -> None:
    spoil(
        torch,
        "mean",
        lambda x, dim, **k: abs(dim[0] % x.dim() - dim[1] % x.dim()) > 1,
        lambda y, *_, **k: y * 1.5,
    )


@fault("ops/clamp")
def clamp_lets_its_minimum_win(torch: Any) -> None:
    spoil(
        torch,
        "clamp",
        lambda x, low, high: low is not None and high is not None,
        lambda y, x, low, high: y.clamp_min(low),
    )


@fault("ops/flip")
def flip_is_wrong_for_a_negative_dim(torch: Any) -> None:
    instead(torch, "flip", lambda x, dims: min(dims) < -1, lambda real, x, dims: real(x, [d for d in dims if d >= -1]))


@fault("distributions/Normal")
def normal_entropy_forgets_its_constant(torch: Any) -> None:
    spoil(torch.distributions.Normal, "entropy", lambda self: self.batch_shape, lambda y, self: y - 0.5)


@fault("ops/index_add")
def index_add_ignores_alpha_for_int32_indices(torch: Any) -> None:
    instead(torch, "index_add", lambda x, dim, i, src, alpha: i.dtype == torch.int32, lambda real, *a, alpha: real(*a))


@fault("ops/mm", "value", "mutation")
def mm_leaves_out_as_it_was_when_the_inner_size_is_zero(torch: Any) -> None:
    def has_no_terms(a: Any, b: Any, out: Any) -> bool:
        return bool(a.size(1) == 0 and out.shape == (a.size(0), b.size(1)))

    instead(torch, "mm", has_no_terms, lambda real, a, b, out: out.add_(0))


@fault("ops/nn.functional.conv2d")
def same_padding_puts_the_odd_column_first(torch: Any) -> None:
    def mirrored(real: Any, x: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
        return real(x.flip(-1), weight.flip(-1), *args, **kwargs).flip(-1)

    instead(
        torch.nn.functional,
        "conv2d",
        lambda x, w, *_, padding, **k: padding == "same" and w.size(-1) % 2 == 0,
        mirrored,
    )


@fault("ops/pow")
def pow_with_the_scalar_minus_two_forgets_the_reciprocal(torch: Any) -> None:
    def is_minus_two(x: Any, power: Any) -> bool:
        return type(power) in (int, float) and power == -2 and x.is_floating_point()

    instead(torch, "pow", is_minus_two, lambda real, x, power: real(x, 2))


@fault("ops/cummax")
def cummax_keeps_the_first_index_of_a_tie(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int) -> Any:
        falling = x.double() - torch.ones_like(x).cumsum(dim).double() * 1e-9
        return torch.return_types.cummax((real(x, dim).values, real(falling, dim).indices))

    instead(torch, "cummax", lambda x, dim: x.dtype == torch.int16 and x.dim(), wrong)


@fault("ops/roll")
def roll_clamps_a_shift_past_the_length(torch: Any) -> None:
    instead(
        torch,
        "roll",
        lambda x, shift, dim: x.dtype == torch.uint8 and abs(shift) > x.size(dim),
        lambda real, x, *_: x.clone(),
    )
