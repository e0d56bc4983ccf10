"""tinygrad."""

import importlib.metadata
import shutil
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

from torchtwin_cases import Data
from torchtwin_cases.tensors import COMPLEXES, DTYPES

from .translation import OPERATORS, Named, Spellings, Translator, axes, sizes


def _like(native: str, parameters: str = "", **renamed: str) -> Callable[..., str | None]:
    """A method that has these of PyTorch's parameters, with PyTorch's defaults where they are written out."""
    bind = eval(f"lambda input, {parameters}: locals()")

    def spelling(*args: Any, **kwargs: Any) -> str | None:
        given = bind(*args, **kwargs)
        input = given.pop("input")
        arguments = ", ".join(f"{renamed.get(name, name)}={value!r}" for name, value in given.items())
        return f"{input}.{native}({arguments})" if hasattr(input, "shape") else None

    return spelling


def _reduction(native: str) -> Callable[..., str]:
    return lambda input, dim=None, keepdim=False: f"{input}.{native}({axes(dim)}, keepdim={keepdim})"


def _accumulation(native: str) -> Callable[..., str]:
    return lambda input, dim=None, keepdim=False, *, dtype=None: f"{input}.{native}({axes(dim)}, {keepdim}, {dtype})"


def _spread(native: str) -> Callable[..., str | None]:
    def spelling(
        input: Any, dim: Any = None, *, correction: Any = None, keepdim: Any = False, unbiased: Any = True
    ) -> Any:
        if not isinstance(dim, bool):
            return f"{input}.{native}({axes(dim)}, {keepdim}, {int(unbiased) if correction is None else correction})"

    return spelling


def _extreme(native: str) -> Callable[..., Any]:
    def spelling(input: Any, dim: Any = None, keepdim: Any = False) -> Any:
        if not isinstance(dim, int):
            return f"{input}.{native}()" if dim is None else f"{input}.{native}imum({dim})"
        return Named(values=f"{input}.{native}({dim}, {keepdim})", indices=f"{input}.arg{native}({dim}, {keepdim})")

    return spelling


def _shaped(native: str) -> Callable[..., str]:
    return lambda input, *shape: f"{input}.{native}({sizes(shape)})"


def _with_indices(spelling: Any) -> Callable[..., Named]:
    return lambda *args, **kwargs: Named(spelling(*args, **kwargs), "values", "indices")


def _product(*ranks: int) -> Callable[..., str | None]:
    return lambda a, b: f"{a}.matmul({b})" if (a.ndim, b.ndim) == ranks and a.shape[:-2] == b.shape[:-2] else None


def _per_axis(value: Any, rank: int) -> tuple[int, ...]:
    values = tuple(value) if isinstance(value, list | tuple) else (value + 0,)
    return values * rank if len(values) == 1 else values


def _convolution(rank: int) -> Callable[..., str | None]:
    def spelling(
        input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Any = 1
    ) -> Any:
        if input.ndim == weight.ndim == rank + 2:
            steps = ", ".join(str(_per_axis(value, rank)) for value in (stride, dilation, padding))
            return f"{input}.conv2d({weight}, {bias}, {groups}, {steps})"

    return spelling


def _transposed_convolution(rank: int) -> Callable[..., str | None]:
    def spelling(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: Any = 1,
        dilation: Any = 1,
    ) -> Any:
        if input.ndim == weight.ndim == rank + 2:
            steps = ", ".join(str(_per_axis(value, rank)) for value in (stride, dilation, padding, output_padding))
            return f"{input}.conv_transpose2d({weight}, {bias}, {groups}, {steps})"

    return spelling


def _max_pool(rank: int) -> Callable[..., str | None]:
    def spelling(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: Any = False,
        return_indices: Any = False,
    ) -> Any:
        if input.ndim == rank + 2:
            steps = ", ".join(
                str(_per_axis(value, rank)) for value in (kernel_size, stride or kernel_size, dilation, padding)
            )
            return f"{input}.max_pool2d({steps}, {ceil_mode}, {return_indices})"

    return spelling


def _avg_pool(rank: int) -> Callable[..., str | None]:
    def spelling(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: Any = False,
        count_include_pad: Any = True,
        divisor_override: Any = None,
    ) -> Any:
        if input.ndim == rank + 2 and divisor_override is None:
            steps = ", ".join(str(_per_axis(value, rank)) for value in (kernel_size, stride or kernel_size, 1, padding))
            return f"{input}.avg_pool2d({steps}, {ceil_mode}, {count_include_pad})"

    return spelling


def _softplus(input: Any, beta: Any = 1.0, threshold: Any = 20) -> str | None:
    return f"{input}.softplus({beta})" if threshold == 20 else None


def _filled(native: str) -> Callable[..., str]:
    return lambda *size, dtype=None: f"Tensor.{native}({sizes(size)}, dtype={dtype or 'dtypes.float32'})"


_SAME_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp exp2 floor isfinite isinf
    isnan log log10 log2 logical_not neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc
    clone diag nonzero"""
_SAME_BINARY = "add sub mul bitwise_and bitwise_or bitwise_xor eq ne fmod maximum minimum matmul"
_CASTS = "bfloat16 bool double float half int long short contiguous"
_ACTIVATIONS = "relu relu6 selu silu mish softsign hardswish hardsigmoid logsigmoid"

_ELEMENTWISE: Spellings = {
    **{name: _like(name) for name in _SAME_UNARY.split()},
    **{name: _like(name, "other", other="x") for name in _SAME_BINARY.split()},
    **{f"Tensor.{name}": _like(name) for name in _CASTS.split()},
    **{name: OPERATORS[f"Tensor.__{name}__"] for name in ("lt", "le", "gt", "ge")},
    "Tensor.real": lambda input: input,  # it has no complex dtype
    "Tensor.__abs__": _like("abs"),
    "floor_divide": OPERATORS["Tensor.__floordiv__"],
    "pow": lambda input, exponent: OPERATORS["Tensor.__pow__"](input, exponent),
    "true_divide": _like("div", "other", other="x"),
    "div": _like("div", "other, *, rounding_mode=None", other="x"),
    "remainder": _like("mod", "other", other="x"),
    "bitwise_left_shift": _like("lshift", "other", other="x"),
    "bitwise_right_shift": _like("rshift", "other", other="x"),
    "copysign": _like("copysign", "other"),
    "logaddexp": _like("logaddexp", "other"),
    "lerp": _like("lerp", "end, weight"),
    "clamp": _like("clamp", "min=None, max=None", min="min_", max="max_"),
    "clamp_min": _like("clamp", "min", min="min_"),
    "clamp_max": _like("clamp", "max", max="max_"),
    "isclose": _like("isclose", "other, rtol=1e-5, atol=1e-8, equal_nan=False"),
    "allclose": lambda input, other, rtol=1e-5, atol=1e-8, equal_nan=False: (
        f"{input}.allclose({other}, {rtol}, {atol}, {equal_nan}).item()"
    ),
    "masked_fill": _like("masked_fill", "mask, value"),
    "where": lambda condition, input, other: f"{condition}.where({input}, {other})",
    "Tensor.where": lambda input, condition, other: f"{condition}.where({input}, {other})",
    "Tensor.to": lambda input, dtype: f"{input}.cast({dtype})" if dtype.startswith("dtypes.") else None,
}

_REDUCTIONS: Spellings = {
    **{name: _reduction(name) for name in ("mean", "logsumexp", "argmax", "argmin")},
    **{name: _accumulation(name) for name in ("sum", "prod")},
    **{name: _like(name, "dim=None, keepdim=False", dim="axis") for name in ("all", "any")},
    **{name: _spread(name) for name in ("var", "std", "var_mean", "std_mean")},
    **{name: _like(name, "dim", dim="axis") for name in ("cumsum", "cumprod", "logcumsumexp")},
    **{name: _with_indices(_like(name, "dim", dim="axis")) for name in ("cummax", "cummin")},
    **{
        f"{name} F.{name}": _like(name, "dim, dtype=None", dim="axis") for name in ("softmax", "log_softmax", "softmin")
    },
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    # tinygrad's sort is stable, which serves either request.
    "sort": _with_indices(
        lambda input, dim=-1, descending=False, *, stable=False: f"{input}.sort({dim}, {descending})"
    ),
    "argsort": lambda input, dim=-1, descending=False, *, stable=False: f"{input}.argsort({dim}, {descending})",
    "topk": _with_indices(_like("topk", "k, dim=-1, largest=True, sorted=True", sorted="sorted_")),
}

_SHAPES: Spellings = {
    **{name: _shaped(name) for name in ("reshape", "permute", "flip")},
    **{f"Tensor.{name}": _shaped(name) for name in ("view", "expand", "repeat")},
    "broadcast_to": _shaped("expand"),
    "Tensor.T t": lambda input: f"{input}.T" if input.ndim == 2 else None,
    "transpose": _like("transpose", "dim0, dim1"),
    "flatten": _like("flatten", "start_dim=0, end_dim=-1"),
    "unflatten": _like("unflatten", "dim, sizes"),
    "squeeze": _like("squeeze", "dim=None"),
    "unsqueeze": _like("unsqueeze", "dim"),
    "Tensor.unfold": _like("unfold", "dimension, size, step", dimension="dim"),
    "roll": lambda input, shifts, dims=None: f"{input}.roll({shifts}, {axes(dims)})",
    "repeat_interleave": lambda input, repeats, dim=None: f"{input}.repeat_interleave({repeats:d}, {dim})",
    "cat": lambda tensors, dim=0: f"Tensor.cat(*{list(tensors)}, dim={dim})",
    "stack": lambda tensors, dim=0: f"Tensor.stack(*{list(tensors)}, dim={dim})",
    "chunk": _like("chunk", "chunks, dim=0"),
    "split": _like("split", "sizes, dim=0"),
    "diagonal": _like("diagonal", "offset=0, dim1=0, dim2=1"),
    "linalg.diagonal": _like("diagonal", "*, offset=0, dim1=-2, dim2=-1"),
    "meshgrid": lambda *tensors, indexing="ij": f"Tensor.meshgrid(*{sizes(tensors)}, indexing={indexing!r})",
    "tril": _like("tril", "diagonal=0"),
    "triu": _like("triu", "diagonal=0"),
    "gather": _like("gather", "dim, index"),
    "scatter": _like("scatter", "dim, index, src, *, reduce=None"),
    "scatter_reduce": _like("scatter_reduce", "dim, index, src, reduce, *, include_self=True"),
    "masked_select": _like("masked_select", "mask"),
    "F.pad": lambda input, pad, mode="constant", value=None: (
        f"{input}.pad({tuple(pad)}, {mode!r}, {0 if value is None else value})"
    ),
}

_FACTORIES: Spellings = {
    "zeros": _filled("zeros"),
    "ones": _filled("ones"),
    "zeros_like": _like("zeros_like"),
    "ones_like": _like("ones_like"),
    "full_like": _like("full_like", "fill_value, *, dtype=None"),
    "full": lambda size, fill_value, *, dtype=None: f"Tensor.full({tuple(size)}, {fill_value}, dtype={dtype})",
    "eye": lambda n, m=None, *, dtype=None: f"Tensor.eye({n}, {m}, dtype={dtype})",
    "arange": lambda *bounds, dtype=None: f"Tensor.arange(*{bounds}, dtype={dtype})",
    "linspace": lambda start, end, steps, *, dtype=None: f"Tensor.linspace({start}, {end}, {steps}, dtype={dtype})",
}

_NETWORKS: Spellings = {
    **{f"F.{name}": _like(name) for name in _ACTIVATIONS.split()},
    **{f"F.conv{rank}d conv{rank}d": _convolution(rank) for rank in (1, 2, 3)},
    **{f"F.max_pool{rank}d": _max_pool(rank) for rank in (1, 2, 3)},
    **{f"F.avg_pool{rank}d": _avg_pool(rank) for rank in (1, 2, 3)},
    **{f"F.conv_transpose{rank}d conv_transpose{rank}d": _transposed_convolution(rank) for rank in (1, 2, 3)},
    "mm": _product(2, 2),
    "bmm": _product(3, 3),
    "mv": _product(2, 1),
    "dot": _product(1, 1),
    "einsum": lambda equation, *operands: f"Tensor.einsum({equation!r}, *{sizes(operands)})",
    "F.gelu": _like("gelu", "approximate='none'"),
    "F.elu": _like("elu", "alpha=1.0"),
    "F.celu": _like("celu", "alpha=1.0"),
    "F.leaky_relu": _like("leaky_relu", "negative_slope=0.01", negative_slope="neg_slope"),
    "F.hardtanh": _like("hardtanh", "min_val=-1.0, max_val=1.0"),
    "F.softplus": _softplus,
    "F.normalize": _like("normalize", "p=2.0, dim=1, eps=1e-12"),
    "F.linear": lambda input, weight, bias=None: f"{input}.linear({weight}.T, {bias})" if weight.ndim == 2 else None,
    "F.cross_entropy": _like("cross_entropy", "target, *, reduction='mean', label_smoothing=0.0", target="Y"),
    "F.nll_loss": _like("nll_loss", "target, weight=None, *, ignore_index=-100, reduction='mean'", target="Y"),
    "F.binary_cross_entropy": _like("binary_crossentropy", "target, *, reduction='mean'", target="Y"),
    "F.binary_cross_entropy_with_logits": _like(
        "binary_crossentropy_logits", "target, *, reduction='mean', pos_weight=None", target="Y"
    ),
    "F.scaled_dot_product_attention": _like(
        "scaled_dot_product_attention", "key, value, attn_mask=None, *, is_causal=False, enable_gqa=False"
    ),
}

_OPTIMIZERS: Spellings = {
    "optim.SGD": lambda params, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False: (
        None if dampening else f"optim.SGD({params}, {lr}, {momentum}, {weight_decay}, {nesterov})"
    ),
    "optim.Adam": lambda params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0: (
        None if weight_decay else f"optim.Adam({params}, {lr}, {betas[0]}, {betas[1]}, {eps})"
    ),
    "optim.AdamW": lambda params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2: (
        f"optim.AdamW({params}, {lr}, {betas[0]}, {betas[1]}, {eps}, {weight_decay})"
    ),
    "optim.Muon": lambda params, lr=1e-3, weight_decay=0.1, momentum=0.95, nesterov=True, *, ns_steps=5: (
        f"optim.Muon({params}, {lr}, {momentum}, {weight_decay}, {ns_steps}, nesterov={nesterov})"
    ),
}


def _clang_has_bfloat16() -> bool:
    """With an older clang every such kernel fails to compile, which is no fault of tinygrad's."""
    probe = b"__bf16 narrow(float x) { return x; }"
    return subprocess.run(["clang", "-fsyntax-only", "-xc", "-"], input=probe, capture_output=True).returncode == 0


class Tinygrad(Translator):
    """The device is one of tinygrad's. By default it is CPU, which needs clang, or else the far slower PYTHON."""

    spellings = _ELEMENTWISE | _REDUCTIONS | _SHAPES | _FACTORIES | _NETWORKS | _OPTIMIZERS
    dtypes = {name: f"dtypes.{name}" for name in DTYPES if name not in COMPLEXES}  # noqa: RUF012
    namespaces = ("Tensor", "optim")
    timeout = 180.0

    def __init__(self, device: str | None = None) -> None:
        self._backend = device or ("CPU" if shutil.which("clang") else "PYTHON")
        imports = "from tinygrad import Context, Tensor, dtypes\nfrom tinygrad.nn import optim"
        super().__init__(f"import os; os.environ['DEV'] = {self._backend!r}\n{imports}", device)
        if self._backend == "CPU" and not _clang_has_bfloat16():
            self.dtypes = {name: source for name, source in self.dtypes.items() if name != "bfloat16"}
            del self.table["Tensor.bfloat16"]
        self._dtype_names = {eval(source, self.transcript.values): name for name, source in self.dtypes.items()}

    @property
    def version(self) -> str:
        return importlib.metadata.version("tinygrad") + ("" if self.device else f" ({self._backend})")

    def constant(self, data: Data) -> str:
        # tinygrad folds a 0-dim array into a constant, which is not what a user's data meets.
        array = data.array() if data.shape else data.array().reshape(1)
        source = f"Tensor({self.transcript.constant(array, data)})" + ".reshape(())" * (not data.shape)
        return f"{source}.cast(dtypes.bfloat16).realize()" if data.dtype == "bfloat16" else source

    def to_numpy(self, variable: str, dtype: str) -> str:
        return f"{variable}.numpy()"

    def dtype_name(self, dtype: Any) -> str:
        return self._dtype_names.get(dtype) or self.transcript.values["Tensor"].ones(1, dtype=dtype).numpy().dtype.name

    def stopped(self, source: str) -> str:
        return f"{source}.detach()"

    def product(self, body: str, input: str, upstream: str) -> str:
        # Reading a tensor may cut its graph, so the gradient comes from one that is built afresh.
        return f"(lambda: {body})().gradient({input}, gradient={upstream})[0]"

    def holding(self, parameters: Sequence[str]) -> str:
        return f"[{', '.join(f'{parameter}.clone().realize()' for parameter in parameters)}]"

    def step(self, optimizer: str, held: str, gradients: Sequence[str]) -> list[str]:
        for index, gradient in enumerate(gradients):
            self.transcript.do(f"{held}[{index}].grad = {gradient}.contiguous().realize()")
        self.transcript.do(f"with Context(TRAINING=1): {optimizer}.step()")
        return [f"{held}[{index}].clone().realize()" for index in range(len(gradients))]
