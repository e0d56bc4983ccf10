"""Wrong results at some sizes alone: past a vector, a block or a thread's share."""

from __future__ import annotations

from typing import Any

from .fault import fault, instead, last_spoilt, spoil


@fault("ops/sigmoid")
def sigmoid_drops_the_tail_after_whole_vectors(torch: Any) -> None:
    def wrong(y: Any, x: Any) -> Any:
        return torch.cat([y[:-1], y[-2:-1]])

    spoil(torch, "sigmoid", lambda x: x.ndim == 1 and len(x) > 16 and len(x) % 16 == 1, wrong)


@fault("ops/mul")
def mul_misses_an_element_between_threads(torch: Any) -> None:
    def wrong(y: Any, *_: Any) -> Any:
        return y.flatten().index_fill(0, torch.tensor(y.numel() // 2), 0).view(y.shape)

    spoil(torch, "mul", lambda a, b: a.dtype == torch.float32 and a.numel() > 32768, wrong)


@fault("ops/cumsum")
def cumsum_loses_its_carry_between_blocks(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int) -> Any:
        return torch.cat([real(block, dim) for block in x.split(1024, dim)], dim)

    instead(torch, "cumsum", lambda x, dim: x.shape[dim] > 1024, wrong)


@fault("ops/mm")
def mm_drops_the_end_of_a_long_inner_dimension(torch: Any) -> None:
    instead(torch, "mm", lambda a, b: len(b) > 32 and len(b) % 8, lambda real, a, b: real(a[:, :-1], b[:-1]))


@fault("ops/sigmoid")
def sigmoid_drops_the_tail_of_a_long_float16_run(torch: Any) -> None:
    spoil(torch, "sigmoid", lambda x: x.dtype == torch.float16 and x.numel() > 4096 and x.numel() % 8, last_spoilt)


@fault("ops/cos")
def cos_is_wrong_at_exactly_64_elements(torch: Any) -> None:
    spoil(torch, "cos", lambda x: x.numel() == 64, last_spoilt)


@fault("ops/abs")
def abs_is_wrong_when_a_run_fills_its_vectors(torch: Any) -> None:
    spoil(torch, "abs", lambda x: x.dtype == torch.int32 and x.numel() >= 16 and x.numel() % 16 == 0, last_spoilt)


@fault("ops/argmin")
def argmin_takes_the_last_tie_of_a_long_run(torch: Any) -> None:
    instead(
        torch,
        "argmin",
        lambda x, dim=None, keepdim=False: x.is_floating_point() and (x.numel() if dim is None else x.size(dim)) >= 64,
        lambda real, x, dim=None, keepdim=False: (
            x.numel() - 1 - real(x.flatten().flip(0)).view([1] * x.dim() * keepdim)
            if dim is None
            else x.size(dim) - 1 - real(x.flip(dim), dim, keepdim)
        ),
    )


@fault("ops/cumsum")
def cumsum_restarts_after_a_block(torch: Any) -> None:
    instead(
        torch,
        "cumsum",
        lambda x, dim, **k: x.dtype == torch.int64 and x.size(dim) > 1024,
        lambda real, x, dim, **k: torch.cat([real(part, dim, **k) for part in x.split(1024, dim)], dim),
    )


@fault("ops/tanh")
def tanh_is_wrong_in_six_dimensions(torch: Any) -> None:
    spoil(torch, "tanh", lambda x: x.dim() >= 6 and x.numel() > 1, lambda y, x: y * 0.5)


@fault("ops/cat")
def cat_drops_a_ninth_tensor(torch: Any) -> None:
    spoil(torch, "cat", lambda tensors, *_, **k: len(tensors) > 8, last_spoilt)


@fault("ops/mm")
def mm_is_wrong_for_a_long_inner_size(torch: Any) -> None:
    instead(torch, "mm", lambda a, b: a.size(1) > 256, lambda real, a, b: real(a[:, :256], b[:256]))


@fault("ops/nn.functional.conv2d")
def conv2d_is_wrong_past_16_channels(torch: Any) -> None:
    spoil(torch.nn.functional, "conv2d", lambda x, w, *_, **k: w.size(1) > 16, last_spoilt)


@fault("ops/topk")
def topk_is_wrong_past_a_k_of_16(torch: Any) -> None:
    instead(
        torch,
        "topk",
        lambda x, k, *_, **__: k > 16 and x.dtype == torch.float32,
        lambda real, x, *args, **k: real(x.floor(), *args, **k),
    )


@fault("ops/scatter_add")
def scatter_add_loses_updates_between_threads(torch: Any) -> None:
    spoil(torch, "scatter_add", lambda x, dim, index, src: index.numel() > 2048, lambda y, x, *_: (y + x) / 2)


@fault("ops/sort")
def a_long_descending_sort_is_not_stable(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int = -1, **k: Any) -> Any:
        return torch.return_types.sort([part.flip(dim) for part in real(x, dim=dim, stable=True)])

    instead(
        torch,
        "sort",
        lambda x, dim=-1, descending=False, stable=False: descending and stable and x.size(dim) > 32,
        wrong,
    )


@fault("ops/linalg.solve")
def solve_is_wrong_past_a_block(torch: Any) -> None:
    spoil(torch.linalg, "solve", lambda a, b, **k: a.size(-1) > 16, lambda y, *_, **k: y * 1.01)


@fault("ops/fft.fft")
def fft_is_wrong_for_a_large_prime_length(torch: Any) -> None:
    def is_prime(x: Any, n: Any = None, dim: int = -1, **k: Any) -> bool:
        length = n or x.size(dim)
        return length > 13 and all(length % factor for factor in (2, 3, 5, 7, 11, 13))

    spoil(torch.fft, "fft", is_prime, lambda y, *_, **k: y.conj().resolve_conj())


@fault("ops/nn.functional.pad.reflect")
def reflection_padding_is_wrong_for_a_wide_margin(torch: Any) -> None:
    spoil(torch.nn.functional, "pad", lambda x, pad, mode, *_: mode == "reflect" and max(pad) > 8, lambda y, *_: y * 2)


@fault("ops/nn.functional.scaled_dot_product_attention")
def attention_is_wrong_past_a_block_of_keys(torch: Any) -> None:
    spoil(
        torch.nn.functional,
        "scaled_dot_product_attention",
        lambda q, k, *_, **__: k.size(-2) > 64,
        lambda y, *_, **k: y * 0.9,
    )


@fault("ops/resize_/float32")
def growing_by_resize_loses_the_last_kept_element(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        kept = x.numel()
        real(x, *args, **kwargs)
        if x.numel() > kept and x.is_contiguous():
            x.data.view(-1)[kept - 1] = 0
        return x

    instead(torch.Tensor, "resize_", lambda x, *_, **k: x.numel(), wrong)
