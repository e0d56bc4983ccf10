"""Apple's MLX."""

from collections.abc import Callable, Sequence
from typing import Any

from torchtwin_cases import Data
from torchtwin_cases.tensors import DTYPES

from .translation import Named, Spellings, Translator, axes, sizes


def _unary(native: str) -> Callable[..., str]:
    return lambda input: f"{native}({input})"


def _binary(native: str) -> Callable[..., str]:
    return lambda input, other: f"{native}({input}, {other})"


def _reduction(native: str) -> Callable[..., str]:
    return lambda input, dim=None, keepdim=False: f"mx.{native}({input}, {axes(dim)}, keepdims={keepdim})"


def _spread(native: str) -> Callable[..., str | None]:
    def spelling(
        input: Any, dim: Any = None, *, correction: Any = None, keepdim: Any = False, unbiased: Any = True
    ) -> Any:
        ddof = int(unbiased) if correction is None else correction
        if not isinstance(dim, bool) and isinstance(ddof, int):
            return f"mx.{native}({input}, {axes(dim)}, keepdims={keepdim}, ddof={ddof})"

    return spelling


def _extreme(native: str) -> Callable[..., Any]:
    def spelling(input: Any, dim: Any = None, keepdim: Any = False) -> Any:
        if not isinstance(dim, int):
            return f"mx.{native}({input})" if dim is None else f"mx.{native}imum({input}, {dim})"
        arguments = f"({input}, {dim}, keepdims={keepdim})"
        return Named(values=f"mx.{native}{arguments}", indices=f"mx.arg{native}{arguments}")

    return spelling


def _along(native: str) -> Callable[..., str]:
    return lambda input, dim: f"{native}({input}, axis={dim:d})"


def _product(*ranks: int) -> Callable[..., str | None]:
    return lambda a, b: f"mx.matmul({a}, {b})" if (a.ndim, b.ndim) == ranks and a.shape[:-2] == b.shape[:-2] else None


def _loss(native: str, option: str = "") -> Callable[..., str | None]:
    def spelling(input: Any, target: Any, *, reduction: str = "mean", **options: Any) -> str | None:
        extra = "".join(f", {key}={value}" for key, value in options.items())
        return (
            f"nn.losses.{native}({input}, {target}, reduction={reduction!r}{extra})"
            if set(options) <= {option}
            else None
        )

    return spelling


def _convolution(rank: int) -> Callable[..., str | None]:
    def spelling(
        input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Any = 1
    ) -> Any:
        if input.ndim != rank + 2 or isinstance(padding, str):
            return None
        steps = _steps(stride, padding, dilation)
        channels_last = f"mx.conv{rank}d(mx.moveaxis({input}, 1, -1), mx.moveaxis({weight}, 1, -1), {steps}, {groups})"
        return f"mx.moveaxis({channels_last}{f' + {bias}' if bias else ''}, -1, 1)"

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
        if input.ndim != rank + 2 or groups != 1:
            return None
        operands = f"mx.moveaxis({input}, 1, -1), mx.moveaxis({weight}, 0, -1)"
        channels_last = f"mx.conv_transpose{rank}d({operands}, {_steps(stride, padding, dilation, output_padding)})"
        return f"mx.moveaxis({channels_last}{f' + {bias}' if bias else ''}, -1, 1)"

    return spelling


def _steps(*values: Any) -> str:
    return ", ".join(str(v[0] if isinstance(v, list | tuple) and len(v) == 1 else v) for v in values)


def _running(native: str) -> Callable[..., Named]:
    """MLX gives no indices, so only the values are compared."""
    return lambda input, dim: Named(values=f"mx.{native}({input}, {dim:d})", indices="NotImplemented")


def _pad(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> str | None:
    if mode != "constant" or len(pad) % 2 or min(pad, default=0) < 0:
        return None
    widths = [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    return f"mx.pad({input}, {widths}, constant_values={0 if value is None else value})"


def _expand(input: Any, *shape: Any) -> str:
    wanted = sizes(shape)
    resolved = [input.shape[place - len(wanted)] if size == -1 else size for place, size in enumerate(wanted)]
    return f"mx.broadcast_to({input}, {resolved})"


def _transform(native: str, dims: Any) -> Callable[..., str]:
    def spelling(input: Any, n: Any = None, dim: Any = dims, norm: Any = None, *, s: Any = None) -> str:
        s = n if s is None else s
        dim = (dim,) if isinstance(dim, int) and dims != -1 else dim
        dim = tuple(range(-len(s), 0)) if dim is None and s else dim
        return f"mx.fft.{native}({input}, {s}, {dim}, norm={norm or 'backward'!r})"

    return spelling


def _at_least(rank: int) -> Callable[..., str]:
    return lambda *tensors: f"mx.atleast_{rank}d(*{sizes(tensors)})"


def _filled(native: str) -> Callable[..., str]:
    return lambda *size, dtype=None: f"mx.{native}({sizes(size)}, {dtype or 'mx.float32'})"


_SAME_UNARY = """abs acos acosh asin asinh atan atanh ceil conj cos cosh erf erfinv exp expm1 floor imag isfinite
    isinf isnan isneginf isposinf log log10 log1p log2 logical_not positive real reciprocal rsqrt sigmoid sign sin
    sinh sqrt square tan tanh trunc"""
_SAME_BINARY = """add atan2 bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift floor_divide
    inner kron logaddexp logical_and logical_or logical_xor matmul maximum minimum outer remainder"""
_ACTIVATIONS = "relu relu6 selu silu mish softsign hardswish"

_ELEMENTWISE: Spellings = {
    **{name: _unary(f"mx.{name}") for name in _SAME_UNARY.split()},
    **{name: _binary(f"mx.{name}") for name in _SAME_BINARY.split()},
    "Tensor.__abs__": _unary("abs"),
    "neg": _unary("mx.negative"),
    "bitwise_not": _unary("mx.bitwise_invert"),
    "deg2rad": _unary("mx.radians"),
    "rad2deg": _unary("mx.degrees"),
    "sub": _binary("mx.subtract"),
    "mul": _binary("mx.multiply"),
    "true_divide": _binary("mx.divide"),
    "eq": _binary("mx.equal"),
    "ne": _binary("mx.not_equal"),
    "lt": _binary("mx.less"),
    "le": _binary("mx.less_equal"),
    "gt": _binary("mx.greater"),
    "ge": _binary("mx.greater_equal"),
    "pow": lambda input, exponent: f"mx.power({input}, {exponent})",
    "div": lambda input, other, *, rounding_mode=None: (
        f"mx.{ {None: 'divide', 'floor': 'floor_divide'}[rounding_mode] }({input}, {other})"
    ),
    "round": lambda input, *, decimals=0: f"mx.round({input}, {decimals})",
    "clamp": lambda input, min=None, max=None: f"mx.clip({input}, {min}, {max})",
    "clamp_min": lambda input, min: f"mx.clip({input}, {min}, None)",
    "clamp_max": lambda input, max: f"mx.clip({input}, None, {max})",
    "nan_to_num": lambda input, nan=None, posinf=None, neginf=None: (
        f"mx.nan_to_num({input}, {0.0 if nan is None else nan}, {posinf}, {neginf})"
    ),
    "isclose": lambda input, other, rtol=1e-5, atol=1e-8, equal_nan=False: (
        f"mx.isclose({input}, {other}, {rtol}, {atol}, equal_nan={equal_nan})"
    ),
    "allclose": lambda input, other, rtol=1e-5, atol=1e-8, equal_nan=False: (
        f"mx.allclose({input}, {other}, {rtol}, {atol}, equal_nan={equal_nan}).item()"
    ),
    "equal": lambda input, other: f"mx.array_equal({input}, {other}).item()",
    "Tensor.bfloat16": lambda input: f"{input}.astype(mx.bfloat16)",
    "where": lambda condition, input, other: f"mx.where({condition}, {input}, {other})",
    "Tensor.where": lambda input, condition, other: f"mx.where({condition}, {input}, {other})",
    "Tensor.to": lambda input, dtype: f"{input}.astype({dtype})" if dtype.startswith("mx.") else None,
    "Tensor.float": lambda input: f"{input}.astype(mx.float32)",
    "Tensor.double": lambda input: f"{input}.astype(mx.float64)",
    "Tensor.half": lambda input: f"{input}.astype(mx.float16)",
    "Tensor.long": lambda input: f"{input}.astype(mx.int64)",
    "Tensor.int": lambda input: f"{input}.astype(mx.int32)",
    "Tensor.bool": lambda input: f"{input}.astype(mx.bool_)",
}

_REDUCTIONS: Spellings = {
    **{name: _reduction(name) for name in ("sum", "prod", "mean", "logsumexp", "argmax", "argmin")},
    "all": lambda input, dim=None, keepdim=False: f"mx.all({input}, {dim}, keepdims={keepdim})",
    "any": lambda input, dim=None, keepdim=False: f"mx.any({input}, {dim}, keepdims={keepdim})",
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "var": _spread("var"),
    "std": _spread("std"),
    "count_nonzero": lambda input, dim=None: f"mx.count_nonzero({input}, {axes(dim)})",
    **{name: _along(f"mx.{name}") for name in ("cumsum", "cumprod", "logcumsumexp")},
    **{name: _running(name) for name in ("cummax", "cummin")},
    "searchsorted": lambda sorted_sequence, input, *, right=False: (
        f"mx.searchsorted({sorted_sequence}, {input}, {'right' if right else 'left'!r})"
        if sorted_sequence.ndim == 1
        else None
    ),
    "softmax F.softmax": _along("mx.softmax"),
    "log_softmax F.log_softmax": _along("nn.log_softmax"),
    "F.softmin": _along("nn.softmin"),
    "diff": lambda input, n=1, dim=-1: f"mx.diff({input}, {n}, {dim})",
    "sort": lambda input, dim=-1, descending=False, *, stable=False: (
        None if descending else Named(values=f"mx.sort({input}, {dim})", indices=f"mx.argsort({input}, {dim})")
    ),
    "argsort": lambda input, dim=-1, descending=False, *, stable=False: (
        None if descending else f"mx.argsort({input}, {dim})"
    ),
    "trace": lambda input: f"mx.trace({input})" if input.ndim == 2 else None,
}

_SHAPES: Spellings = {
    "clone": _unary("mx.array"),
    "Tensor.contiguous": _unary("mx.contiguous"),
    **{f"atleast_{rank}d": _at_least(rank) for rank in (1, 2, 3)},
    "Tensor.T": lambda input: f"{input}.T",
    "Tensor.mT": lambda input: f"{input}.mT",
    "t": lambda input: f"{input}.T" if input.ndim <= 2 else None,
    "reshape": lambda input, *shape: f"mx.reshape({input}, {sizes(shape)})",
    "permute": lambda input, *dims: f"mx.transpose({input}, {sizes(dims)})",
    "transpose": lambda input, dim0, dim1: f"mx.swapaxes({input}, {dim0}, {dim1})",
    "movedim": lambda input, source, destination: f"mx.moveaxis({input}, {source:d}, {destination:d})",
    "flatten": lambda input, start_dim=0, end_dim=-1: f"mx.flatten({input}, {start_dim}, {end_dim})",
    "ravel": _unary("mx.flatten"),
    "unflatten": lambda input, dim, sizes: f"mx.unflatten({input}, {dim}, {sizes})",
    "squeeze": lambda input, dim=None: f"mx.squeeze({input}, {dim})",
    "unsqueeze": lambda input, dim: f"mx.expand_dims({input}, {dim:d})",
    "Tensor.expand broadcast_to": _expand,
    "broadcast_tensors": lambda *tensors: f"mx.broadcast_arrays(*{list(tensors)})",
    "flip": lambda input, *dims: f"mx.flip({input}, {sizes(dims)})",
    "roll": lambda input, shifts, dims=None: f"mx.roll({input}, {shifts}, {axes(dims)})",
    "tile": lambda input, *dims: f"mx.tile({input}, {sizes(dims)})",
    "Tensor.repeat": lambda input, *counts: (
        f"mx.tile({input}, {sizes(counts)})" if len(sizes(counts)) >= input.ndim else None
    ),
    "repeat_interleave": lambda input, repeats, dim=None: f"mx.repeat({input}, {repeats:d}, {dim})",
    "cat": lambda tensors, dim=0: f"mx.concatenate({list(tensors)}, {dim})",
    "stack": lambda tensors, dim=0: f"mx.stack({list(tensors)}, {dim})",
    "unbind": lambda input, dim=0: f"mx.unstack({input}, axis={dim})",
    "tensor_split": lambda input, indices, dim=0: (
        f"mx.split({input}, {indices}, {dim})" if isinstance(indices, list | tuple) else None
    ),
    "diag": lambda input, diagonal=0: f"mx.diag({input}, {diagonal})",
    "diagonal": lambda input, offset=0, dim1=0, dim2=1: f"mx.diagonal({input}, {offset}, {dim1}, {dim2})",
    "linalg.diagonal": lambda input, *, offset=0, dim1=-2, dim2=-1: f"mx.diagonal({input}, {offset}, {dim1}, {dim2})",
    "meshgrid": lambda *tensors, indexing="ij": f"mx.meshgrid(*{sizes(tensors)}, indexing={indexing!r})",
    "tril": lambda input, diagonal=0: f"mx.tril({input}, {diagonal})",
    "triu": lambda input, diagonal=0: f"mx.triu({input}, {diagonal})",
    "take": lambda input, index: f"mx.take({input}, {index})",
    "index_select": lambda input, dim, index: f"mx.take({input}, {index}, {dim})" if index.ndim == 1 else None,
    "take_along_dim": lambda input, indices, dim: f"mx.take_along_axis({input}, {indices}, {dim:d})",
    "F.pad": _pad,
}

_FACTORIES: Spellings = {
    "zeros": _filled("zeros"),
    "ones": _filled("ones"),
    "zeros_like": lambda input, *, dtype=None: f"mx.zeros_like({input}, {dtype})",
    "ones_like": lambda input, *, dtype=None: f"mx.ones_like({input}, {dtype})",
    "full": lambda size, fill_value, *, dtype=None: f"mx.full({size}, {fill_value}, {dtype})",
    "full_like": lambda input, fill_value, *, dtype=None: f"mx.full_like({input}, {fill_value}, {dtype})",
    "eye": lambda n, m=None, *, dtype=None: f"mx.eye({n}, {m}, dtype={dtype or 'mx.float32'})",
    "arange": lambda *bounds, dtype=None: f"mx.arange(*{bounds}, dtype={dtype})",
    "linspace": lambda start, end, steps, *, dtype=None: (
        f"mx.linspace({start}, {end}, {steps}, dtype={dtype or 'mx.float32'})"
    ),
}

_ALGEBRA: Spellings = {
    "mm": _product(2, 2),
    "bmm": _product(3, 3),
    "mv": _product(2, 1),
    "dot": _product(1, 1),
    "addmm": lambda input, a, b, *, beta=1, alpha=1: f"mx.addmm({input}, {a}, {b}, {alpha}, {beta})",
    "tensordot": lambda a, b, dims=2: f"mx.tensordot({a}, {b}, {dims if isinstance(dims, int) else list(dims)})",
    "einsum": lambda equation, *operands: f"mx.einsum({equation!r}, *{sizes(operands)})",
    "linalg.cross": lambda input, other, *, dim=-1: f"mx.linalg.cross({input}, {other}, {dim})",
    "linalg.vecdot": lambda x, y, *, dim=-1: f"mx.vecdot({x}, {y}, {dim})",
    "linalg.inv": _unary("mx.linalg.inv"),
    "linalg.pinv": _unary("mx.linalg.pinv"),
    "linalg.det": _unary("mx.linalg.det"),
    "linalg.slogdet": lambda input: Named(f"mx.linalg.slogdet({input})", "sign", "logabsdet"),
    "linalg.solve": _binary("mx.linalg.solve"),
    "linalg.cholesky": lambda input, *, upper=False: f"mx.linalg.cholesky({input}, {upper})",
    "cholesky": lambda input, upper=False: f"mx.linalg.cholesky({input}, {upper})",
    "cross": lambda input, other, dim: f"mx.linalg.cross({input}, {other}, {dim:d})",
    "linalg.eigh": lambda input, UPLO="L": Named(f"mx.linalg.eigh({input}, {UPLO!r})", "eigenvalues", "eigenvectors"),
    "linalg.eigvals": _unary("mx.linalg.eigvals"),
    "linalg.qr": lambda input, mode="reduced": Named(f"mx.linalg.qr({input})", "Q", "R") if mode == "reduced" else None,
    "linalg.svd": lambda input, full_matrices=True: (
        Named(f"mx.linalg.svd({input})", "U", "S", "Vh") if full_matrices else None
    ),
    "linalg.solve_triangular": lambda a, b, *, upper, left=True, unitriangular=False: (
        f"mx.linalg.solve_triangular({a}, {b}, upper={upper})" if left and not unitriangular else None
    ),
    "linalg.matrix_norm": lambda input, ord="fro", dim=(-2, -1), keepdim=False: (
        f"mx.linalg.norm({input}, {ord!r}, {dim}, {keepdim})"
    ),
    "linalg.eigvalsh": lambda input, UPLO="L": f"mx.linalg.eigvalsh({input}, {UPLO!r})",
    "linalg.svdvals": lambda input: f"mx.linalg.svd({input}, compute_uv=False)",
    "linalg.norm": lambda input, ord=None, dim=None, keepdim=False: (
        f"mx.linalg.norm({input}, {ord!r}, {dim}, {keepdim})"
    ),
    **{
        f"fft.{kind}{rank}": _transform(kind + rank, dims)
        for kind in ("fft", "ifft", "rfft", "irfft")
        for rank, dims in (("", -1), ("2", (-2, -1)), ("n", None))
    },
    "fft.fftshift": lambda input, dim=None: f"mx.fft.fftshift({input}, {dim})",
    "fft.ifftshift": lambda input, dim=None: f"mx.fft.ifftshift({input}, {dim})",
}

_NETWORKS: Spellings = {
    **{f"F.{name}": _unary(f"nn.{name}") for name in _ACTIVATIONS.split()},
    "relu": _unary("nn.relu"),
    "F.logsigmoid": _unary("nn.log_sigmoid"),
    "F.softplus": lambda input, beta=1, threshold=20: f"nn.softplus({input})" if (beta, threshold) == (1, 20) else None,
    "F.gelu": lambda input, approximate="none": f"nn.{ {'none': 'gelu', 'tanh': 'gelu_approx'}[approximate] }({input})",
    "F.elu": lambda input, alpha=1.0: f"nn.elu({input}, {alpha})",
    "F.celu": lambda input, alpha=1.0: f"nn.celu({input}, {alpha})",
    "F.leaky_relu": lambda input, negative_slope=0.01: f"nn.leaky_relu({input}, {negative_slope})",
    "F.hardtanh": lambda input, min_val=-1.0, max_val=1.0: f"nn.hard_tanh({input}, {min_val}, {max_val})",
    "F.hardshrink": lambda input, lambd=0.5: f"nn.hard_shrink({input}, {lambd})",
    "F.softshrink": lambda input, lambd=0.5: f"nn.softshrink({input}, {lambd})",
    "F.glu": lambda input, dim=-1: f"nn.glu({input}, {dim})",
    "F.linear": lambda input, weight, bias=None: (
        f"{input} @ {weight}.T{f' + {bias}' if bias else ''}" if weight.ndim == 2 else None
    ),
    **{f"F.conv{rank}d conv{rank}d": _convolution(rank) for rank in (1, 2, 3)},
    **{f"F.conv_transpose{rank}d conv_transpose{rank}d": _transposed_convolution(rank) for rank in (1, 2, 3)},
    "F.rms_norm": lambda input, normalized_shape, weight=None, eps=None: (
        f"mx.fast.rms_norm({input}, {weight}, {eps})"
        if eps and tuple(normalized_shape) == input.shape[-1:] != ()
        else None
    ),
    "F.margin_ranking_loss": lambda input1, input2, target, margin=0, *, reduction="mean": (
        f"nn.losses.margin_ranking_loss({input1}, {input2}, {target}, {margin}, {reduction!r})"
    ),
    "F.binary_cross_entropy": lambda input, target, weight=None, *, reduction="mean": (
        f"nn.losses.binary_cross_entropy({input}, {target}, {weight}, False, {reduction!r})"
    ),
    "F.layer_norm": lambda input, normalized_shape, weight=None, bias=None, eps=1e-5: (
        f"mx.fast.layer_norm({input}, {weight}, {bias}, {eps})"
        if tuple(normalized_shape) == input.shape[-1:] != ()
        else None
    ),
    "F.mse_loss": _loss("mse_loss"),
    "F.l1_loss": _loss("l1_loss"),
    "F.smooth_l1_loss": _loss("smooth_l1_loss", "beta"),
    "F.huber_loss": _loss("huber_loss", "delta"),
    "F.binary_cross_entropy_with_logits": _loss("binary_cross_entropy"),
}

# MLX's Adam takes a `bias_correction` that PyTorch's does not. It is left at its default, as a port would leave it.
_OPTIMIZERS: Spellings = {
    "optim.SGD": lambda params, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False: (
        f"optim.SGD({lr}, {momentum}, {weight_decay}, {dampening}, {nesterov})"
    ),
    "optim.Adam": lambda params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0: (
        None if weight_decay else f"optim.Adam({lr}, {betas}, {eps})"
    ),
    "optim.AdamW": lambda params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2: (
        f"optim.AdamW({lr}, {betas}, {eps}, {weight_decay})"
    ),
    "optim.Adamax": lambda params, lr=2e-3, betas=(0.9, 0.999), eps=1e-8: f"optim.Adamax({lr}, {betas}, {eps})",
    "optim.RMSprop": lambda params, lr=1e-2, alpha=0.99, eps=1e-8: f"optim.RMSprop({lr}, {alpha}, {eps})",
    "optim.Adagrad": lambda params, lr=1e-2, *, eps=1e-10: f"optim.Adagrad({lr}, {eps})",
    "optim.Adadelta": lambda params, lr=1.0, rho=0.9, eps=1e-6: f"optim.AdaDelta({lr}, {rho}, {eps})",
}


class MLX(Translator):
    """The device is `cpu`, the default, or `gpu`."""

    spellings = _ELEMENTWISE | _REDUCTIONS | _SHAPES | _FACTORIES | _ALGEBRA | _NETWORKS | _OPTIMIZERS
    namespaces = ("mx", "mx.array", "mx.linalg", "mx.fft", "mx.fast", "mx.random", "nn", "nn.losses", "optim")
    dtypes = {name: "mx.bool_" if name == "bool" else f"mx.{name}" for name in DTYPES if name != "complex128"}  # noqa: RUF012

    def __init__(self, device: str | None = None) -> None:
        if device not in (None, "cpu", "gpu"):
            raise ValueError(f"MLX has the devices cpu and gpu, and no {device}")
        imports = "import mlx.core as mx, mlx.nn as nn, mlx.optimizers as optim"
        super().__init__(f"{imports}\nmx.set_default_device(mx.{device or 'cpu'})", device)

    @property
    def version(self) -> str:
        return str(self.transcript.values["mx"].__version__)

    def constant(self, data: Data) -> str:
        if data.strides is None or not data.numel:
            return f"mx.array({self.transcript.constant(data.array(), data)}, {self.dtypes[data.dtype]})"
        storage = f"mx.array({self.transcript.constant(data.flat(), data)}, {self.dtypes[data.dtype]})"
        return f"mx.as_strided({storage}, {data.shape}, {data.strides}, {data.offset})"

    def to_numpy(self, variable: str, dtype: str) -> str:
        return f"np.array({variable}.astype(mx.float32))" if dtype == "bfloat16" else f"np.array({variable})"

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype).rpartition(".")[2]

    def stopped(self, source: str) -> str:
        return f"mx.stop_gradient({source})"

    def product(self, body: str, input: str, upstream: str) -> str:
        return f"mx.vjp(lambda {input}: {body}, [{input}], [{upstream}])[1][0]"

    def holding(self, parameters: Sequence[str]) -> str:
        return f"{{'p': {list(parameters)}}}"

    def step(self, optimizer: str, held: str, gradients: Sequence[str]) -> list[str]:
        self.transcript.do(f"{optimizer}.update({held}, {self.holding(gradients)})")
        return [f"{held}['p'][{index}]" for index in range(len(gradients))]
