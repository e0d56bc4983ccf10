"""The names under which PyTorch's op database lists one operation more than once, and the families of ops."""

import re

# A variant of this sort is other samples for the same function, where `div.floor_rounding` is another function.
_SAMPLES = re.compile(
    r"""\.(decomposed|partial_views|triton_optimized|grad|grad_oriented|singular|subgradients_at_zero|tensor_overload
    |with_dtype|list_of_tensors|variadic_tensors|list_args|multiple|unbiased|complex|fro|inf|\w+_[np]_\d)$""",
    re.VERBOSE,
)
#: PyTorch computes each of these with the kernel of another name.
_KERNELS = {
    **{f"__r{name}__": name for name in ("add", "mul", "sub", "pow", "matmul")},
    **{f"__r{name}__": f"bitwise_{name}" for name in ("and", "or", "xor")},
    **dict.fromkeys(("__rdiv__", "div.no_rounding_mode"), "true_divide"),
    **dict.fromkeys(("clamp_min", "clamp_max"), "clamp"),
    **dict.fromkeys(("norm", "linalg.norm"), "linalg.vector_norm"),
    **dict.fromkeys(("nn.functional.celu", "nn.functional.selu"), "nn.functional.elu"),
    "__rmod__": "remainder",
    "rsub": "sub",
    **{name: f"linalg.{name}" for name in ("cross", "cholesky", "qr", "svd", "diagonal")},
    "div.floor_rounding": "floor_divide",
    "max.binary": "maximum",
    "min.binary": "minimum",
    "std_mean": "std",
    "var_mean": "var",
    "special.polygamma": "polygamma",
    "nn.functional.pad.constant": "constant_pad_nd",
    "nn.functional.pad.replicate_negative": "nn.functional.pad.replicate",
}
# What tells apart ops that a library writes once: the number of dimensions, the direction, or a `native_` twin.
_MEMBERS = (
    (re.compile(r"(?<=[a-z])[123]d\b"), ""),
    (re.compile(r"(?<=/fft\.)i?[hr](?=fft)"), "r"),
    (re.compile(r"(?<=/fft\.)i(?=fft)|(?<=fft)[2n]$"), ""),
    (re.compile(r"(?<=/)(nn\.functional\.|_?native_)(?=(batch|group|layer)_norm)"), ""),
    (re.compile(r"(?<=/)(a|f|arg|cum|masked\.a|masked\.arg)?min(?=$|imum$|\.)"), r"\1max"),
    (re.compile(r"(?<=/)ne$"), "eq"),
    (re.compile(r"(?<=/igamma)c$"), ""),
    (re.compile(r"(?<=/linalg\.eig)vals"), ""),
)
# Ops that are commonly built on one another.
_KIN = [
    re.compile(pattern)
    for pattern in (
        r"/fft\.|stft$",
        r"max_pool",
        r"avg_pool",
        r"\.conv",
        r"\.interpolate|\.upsample",
        r"soft(max|min)$",
        r"(batch|group|layer|instance)_norm",
        r"(vector|matrix)_norm$|/norm\b|/dist$|normalize$|pairwise_distance$",
        r"/scatter",
        r"/(floor_divide|div\.trunc_rounding|remainder|fmod)$",
        r"/(addmm|addbmm|baddbmm|addmv)$",
        r"/(arg|a)?max($|\.)",
        r"/(digamma|polygamma)",
        r"nll_loss$|\.cross_entropy$",
    )
]


def operation(name: str) -> str:
    """The SUITE/NAME that stands for this one and its synonyms."""
    suite, _, op = name.partition("/")
    if suite not in ("ops", "transforms"):
        return name
    op = _SAMPLES.sub("", op)
    return f"{suite}/{_KERNELS.get(op, op)}"


def family(name: str) -> str:
    """What an op has in common with its siblings, such as `conv1d` with `conv3d`, or `argmin` with `argmax`."""
    name = operation(name)
    for pattern, common in _MEMBERS if name.startswith(("ops/", "transforms/")) else ():
        name = pattern.sub(common, name)
    return name


def kin(name: str) -> str:
    """What a family has in common with others that may share its code, such as all Fourier transforms."""
    name = family(name)
    return next((pattern.pattern for pattern in _KIN if name.startswith("ops/") and pattern.search(name)), name)
