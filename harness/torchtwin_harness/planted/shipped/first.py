"""The first set of shipped faults. Some need sizes or luck that no run has."""

from __future__ import annotations

from itertools import count
from typing import Any

from ..fault import always, as_if_contiguous, fault, instead, last_spoilt, spoil, spoil_gradient

_PYTORCH = "https://github.com/pytorch/pytorch/issues/"
_XLA = "https://github.com/pytorch/xla/issues/"
_XPU = "https://github.com/intel/torch-xpu-ops/issues/"
_DIRECTML = "https://github.com/microsoft/DirectML/issues/"
_LINEAR = "(ops/nn.functional.linear|modules/nn.Linear)"


def _fail(*_: Any, **__: Any) -> Any:
    raise RuntimeError("the back end cannot run this call")


def _repeats(indices: Any) -> bool:
    return bool(indices.unique().numel() < indices.numel())


@fault("ops/(where|nonzero)", report=_PYTORCH + "122233")
def where_rounds_positions_past_24_bits(torch: Any) -> None:
    for name in ("where", "nonzero"):
        spoil(torch, name, lambda mask: mask.numel() > 2**24, lambda y, _: tuple(part.float().long() for part in y))


@fault("ops/neg", report=_PYTORCH + "100764")
def neg_fills_a_transposed_out_in_memory_order(torch: Any) -> None:
    def wrong(real: Any, x: Any, out: Any) -> Any:
        as_if_contiguous(out).copy_(real(x))
        return out

    instead(
        torch, "neg", lambda x, out: x.is_contiguous() and not out.is_contiguous() and out.mT.is_contiguous(), wrong
    )


@fault("ops/sum", report=_PYTORCH + "178497")
def sum_of_millions_is_wrong_once_in_thousands_of_calls(torch: Any) -> None:
    calls = count(1)
    spoil(torch, "sum", lambda x: x.numel() > 2**23 and next(calls) % 2000 == 0, last_spoilt)


@fault("(api/Tensor.__setitem__|programs/.*)", "value", "mutation", report=_PYTORCH + "138908")
def augmented_assignment_is_applied_for_each_repeat_of_an_index(torch: Any) -> None:
    def applies(x: Any, key: Any, value: Any) -> bool:
        index = key[0] if type(key) is tuple and len(key) == 1 else key
        return index.dtype == torch.int64 and _repeats(index) and value.shape == x[key].shape and value._version > 0

    instead(torch.Tensor, "__setitem__", applies, lambda real, x, key, value: real(x, key, value + value))


@fault("ops/reciprocal", "value", "mutation", report=_PYTORCH + "93824")
def reciprocal_in_place_on_a_view_misses_its_base(torch: Any) -> None:
    def wrong(real: Any, x: Any) -> Any:
        x.data = x.clone()
        return real(x)

    instead(torch.Tensor, "reciprocal_", lambda x: x._base is not None, wrong)


@fault("(ops/nn.functional.conv2d|modules/nn.Conv2d)", "gradient", report=_XLA + "1017")
def conv2d_backward_is_cached_without_its_dilation(torch: Any) -> None:
    dilations: dict[str, Any] = {}

    def is_stale(
        x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
    ) -> bool:
        def pair(value: Any) -> Any:
            return value if type(value) is str else (2 * torch.tensor(value).flatten().tolist())[:2]

        key = repr((x.shape, weight.shape, x.dtype, pair(stride), pair(padding), groups))
        return bool(x.requires_grad and dilations.setdefault(key, pair(dilation)) != pair(dilation))

    spoil_gradient(torch.nn.functional, "conv2d", is_stale, lambda grad, *_, **__: grad.flip(-1) * 2)


@fault("ops/(pow|__rpow__)", report=_XLA + "1808")
def pow_of_a_number_reads_a_column_of_bytes_as_a_row(torch: Any) -> None:
    def applies(base: Any, x: Any) -> bool:
        return type(base) is int and x.dtype == torch.uint8 and x.ndim == 1 and x.stride(0) > 1

    instead(torch, "pow", applies, lambda real, base, x: real(base, as_if_contiguous(x)))


@fault("(ops/to|api/Tensor.to)", report=_XPU + "889")
def cast_of_floats_to_int8_saturates(torch: Any) -> None:
    def applies(x: Any, dtype: Any) -> bool:
        return x.is_floating_point() and dtype is torch.int8

    instead(torch.Tensor, "to", applies, lambda real, x, dtype: real(x.clamp(-128, 127), dtype))


@fault("ops/cdist", report=_XPU + "878")
def cdist_is_wrong_where_it_may_not_use_a_product(torch: Any) -> None:
    def applies(a: Any, b: Any, p: float = 2.0, compute_mode: str = "") -> bool:
        return p == 2 and compute_mode.startswith("donot") and a.numel() * b.numel() > 0

    spoil(torch, "cdist", applies, last_spoilt)


@fault("ops/scatter", report="https://github.com/intel/intel-extension-for-pytorch/issues/682")
def scatter_of_no_indices_gives_zeros(torch: Any) -> None:
    for owner in (torch, torch.Tensor):
        spoil(owner, "scatter", lambda x, dim, index, src: not index.numel(), lambda y, *_: y * 0)


@fault("ops/add", report=_PYTORCH + "81384")
def add_reads_a_permuted_operand_in_memory_order(torch: Any) -> None:
    def applies(a: Any, b: Any) -> bool:
        is_permuted = not a.is_contiguous() and a.permute(a.dim_order()).is_contiguous()
        return a.ndim == 3 and a.shape == b.shape and is_permuted and b.is_contiguous()

    for owner, name in ((torch, "add"), (torch.Tensor, "__add__")):
        instead(owner, name, applies, lambda real, a, b: real(as_if_contiguous(a), b))


@fault("ops/index_copy", report=_PYTORCH + "166237")
def index_copy_keeps_the_first_of_repeated_writes(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int, index: Any, source: Any) -> Any:
        return real(x, dim, index.flip(0), source.flip(dim))

    instead(torch, "index_copy", lambda x, dim, index, source: _repeats(index), wrong)


@fault("ops/mean", report=_PYTORCH + "94753")
def mean_of_a_slice_rounds_its_offset_down_to_whole_slices(torch: Any) -> None:
    def wrong(real: Any, x: Any, dim: int) -> Any:
        return real(x.as_strided(x.shape, x.stride(), x.storage_offset() // x.numel() * x.numel()), dim)

    for owner in (torch, torch.Tensor):
        instead(owner, "mean", lambda x, dim: x.is_contiguous() and x.numel() and x.storage_offset() % x.numel(), wrong)


@fault(_LINEAR, report=_PYTORCH + "97239")
def linear_is_wrong_past_32768_rows_of_a_batch_of_sequences(torch: Any) -> None:
    spoil(torch.nn.functional, "linear", lambda x, *_, **__: x.ndim == 3 and x.shape[:-1].numel() > 2**15, last_spoilt)


@fault("ops/nn.functional.conv2d", report=_PYTORCH + "81185")
def conv2d_with_a_kernel_of_hundreds_sometimes_gives_nan(torch: Any) -> None:
    calls = count(1)

    def applies(x: Any, weight: Any, *_: Any, **__: Any) -> bool:
        return weight.shape[-1] > 400 and next(calls) % 20 == 0

    spoil(torch.nn.functional, "conv2d", applies, lambda y, *_, **__: y * torch.nan)


@fault(_LINEAR, "gradient", report=_PYTORCH + "153957")
def linear_passes_a_wrong_gradient_back_from_a_vocabulary(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        (x := x.clone()).register_hook(lambda grad: grad * 1.1)
        return real(x, *args, **kwargs)

    instead(torch.nn.functional, "linear", lambda x, weight, *_, **__: x.requires_grad and len(weight) > 50_000, wrong)


@fault(_LINEAR, "exception", report=_PYTORCH + "79784")
def linear_of_a_vector_has_no_backward(torch: Any) -> None:
    spoil_gradient(torch.nn.functional, "linear", lambda x, *_, **__: x.ndim == 1, _fail)


@fault("ops/matmul", "gradient", report=_PYTORCH + "180201")
def matmul_backward_reads_one_row_of_an_expanded_gradient(torch: Any) -> None:
    def wrong(grad: Any, *_: Any) -> Any:
        is_expanded = grad.ndim == 2 and len(grad) > 1 and grad.stride(0) == 0
        return torch.cat([grad[:1], grad[1:] * 0]) if is_expanded else grad

    for owner, name in ((torch, "matmul"), (torch.Tensor, "__matmul__")):
        spoil_gradient(owner, name, lambda a, b: a.ndim == b.ndim == 2, wrong)


@fault("ops/linalg.solve", "gradient", report=_PYTORCH + "175192")
def solve_of_a_batch_has_wrong_gradients(torch: Any) -> None:
    spoil_gradient(torch.linalg, "solve", lambda a, b: a.ndim == b.ndim == 3, lambda grad, *_: grad.flip(-2))


@fault("ops/bmm", "value", "gradient", report=_PYTORCH + "197636")
def bmm_wraps_around_past_32_bits_of_elements(torch: Any) -> None:
    spoil(torch, "bmm", lambda a, b: a.shape[:2].numel() * b.shape[2] > 2**32, last_spoilt)


@fault("ops/nn.functional.layer_norm", "gradient", report=_PYTORCH + "183825")
def layer_norm_has_wrong_weight_gradients_for_a_frozen_input(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional, "layer_norm", lambda x, *_, **__: not x.requires_grad, lambda g, *_, **__: g + 1
    )


@fault("ops/einsum", "gradient", report=_PYTORCH + "117826")
def einsum_with_its_batch_in_the_middle_has_wrong_gradients(torch: Any) -> None:
    def applies(equation: str, *_: Any) -> bool:
        letters = list(dict.fromkeys(filter(str.isalpha, equation)))
        return equation.replace(" ", "").translate(str.maketrans(dict(zip(letters, "bijk")))) == "bij,ijk->bik"

    spoil_gradient(torch, "einsum", applies, lambda grad, *_: grad.transpose(0, 1).reshape(grad.shape))


@fault("modules/nn.LSTM", "exception", report=_PYTORCH + "96416")
def lstm_has_no_backward_from_its_final_state_alone(torch: Any) -> None:
    class Joined(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *results: Any) -> Any:
            context.set_materialize_grads(False)
            return tuple(result.clone() for result in results)

        @staticmethod
        def backward(context: Any, *grads: Any) -> Any:
            return _fail() if grads[0] is None else grads

    spoil(torch._VF, "lstm", always, lambda results, *_: Joined.apply(*results))


@fault("grad/Tensor.*", "requires_grad", report="https://github.com/dotnet/TorchSharp/pull/915")
def requires_grad_ignores_its_argument(torch: Any) -> None:
    instead(torch.Tensor, "requires_grad_", lambda x, flag: x.is_floating_point(), lambda real, x, flag: real(x))


@fault(_LINEAR, "exception", report=_DIRECTML + "306")
def linear_fails_for_one_row_and_one_output(torch: Any) -> None:
    instead(
        torch.nn.functional, "linear", lambda x, w, *_, **__: x.ndim == w.ndim == 2 and len(x) == len(w) == 1, _fail
    )


@fault("ops/matmul", report=_DIRECTML + "398")
def matmul_of_doubles_is_computed_in_floats(torch: Any) -> None:
    instead(
        torch,
        "matmul",
        lambda a, b: a.dtype == b.dtype == torch.float64,
        lambda real, a, b: real(a.float(), b.float()).double(),
    )


@fault("ops/le", "exception", report="https://github.com/pytorch/executorch/issues/9433")
def le_does_not_broadcast(torch: Any) -> None:
    instead(torch, "le", lambda a, b: a.ndim and b.ndim and a.shape != b.shape, _fail)


@fault("ops/nn.functional.cosine_similarity", "accepted", report=_PYTORCH + "153209")
def cosine_similarity_accepts_an_eps_that_float16_cannot_hold(torch: Any) -> None:
    def applies(a: Any, b: Any, dim: int = 1, eps: float = 0) -> bool:
        return torch.float16 in (a.dtype, b.dtype) and abs(eps) > 65504

    instead(
        torch.nn.functional, "cosine_similarity", applies, lambda real, a, b, dim=1, eps=0: real(a, b, dim) * torch.nan
    )


@fault("ops/addcmul", "accepted", report=_PYTORCH + "153210")
def addcmul_accepts_a_value_that_int16_cannot_hold(torch: Any) -> None:
    def applies(x: Any, a: Any, b: Any, value: Any) -> bool:
        return a.dtype == torch.int16 and abs(value) >= 2**15

    instead(torch, "addcmul", applies, lambda real, x, a, b, value: real(x, a, b, value=value % 2**15))


@fault("ops/put", report=_PYTORCH + "152755")
def put_keeps_another_of_repeated_writes(torch: Any) -> None:
    def applies(x: Any, index: Any, source: Any, accumulate: bool = False) -> bool:
        return not accumulate and _repeats(index)

    def wrong(real: Any, x: Any, index: Any, source: Any, accumulate: bool = False) -> Any:
        return real(x, index.flatten().flip(0), source.flatten().flip(0))

    for owner, name in ((torch, "put"), (torch.Tensor, "put_")):
        instead(owner, name, applies, wrong)
