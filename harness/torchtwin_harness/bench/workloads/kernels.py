"""Kernels on 1 to 16 million float32 elements."""

from collections.abc import Iterator

from ..workload import Input, Workload, integers, leaf
from .optimizers import stepping

_MILLION = 1 << 20

# An expression, and the floats that it must read and write for each element: 0 where memory is not its limit.
_ELEMENTWISE = {
    "add": ("a + b", 3),
    "mul-scalar": ("a * 2.5", 2),
    "add-in-place": ("a.add_(b)", 3),
    "relu": ("a.relu()", 2),
    "exp": ("a.exp()", 2),
    "tanh": ("a.tanh()", 2),
    "sigmoid": ("a.sigmoid()", 2),
}
_OTHERS = {
    "gelu": ("F.gelu(a)", 2),
    "where": ("torch.where(a > 0, a, b)", 0),
    "broadcast-row": ("a + row", 2),
    "broadcast-column": ("a * column", 2),
    "sum": ("a.sum()", 1),
    "sum-rows": ("a.sum(1)", 1),
    "sum-columns": ("a.sum(0)", 1),
    "sum-middle": ("a.view(64, -1, 64).sum(1)", 1),
    "amax-rows": ("a.amax(1)", 1),
    "amax-columns": ("a.amax(0)", 1),
    "var-rows": ("a.var(1)", 1),
    "argmax": ("a.argmax()", 1),
    "argmax-rows": ("a.argmax(1)", 1),
    "argmax-columns": ("a.argmax(0)", 1),
    "softmax-rows": ("a.softmax(1)", 2),
    "softmax-columns": ("a.softmax(0)", 2),
    "log-softmax": ("a.log_softmax(1)", 2),
    "vector-norm": ("torch.linalg.vector_norm(a, dim=1)", 1),
    "layer-norm": ("F.layer_norm(a, row.shape, row, row)", 2),
    "batch-norm": ("F.batch_norm(images, None, None, training=True)", 2),
    "group-norm": ("F.group_norm(images, 8)", 2),
    "transposed-copy": ("a.t().contiguous()", 2),
    "sort-rows": ("a.sort(dim=1, stable=True)", 0),
    "gather": ("a.gather(1, indices)", 0),
    "index-select": ("a.index_select(0, rows)", 2),
    "max-pool": ("F.max_pool2d(images, 2)", 1.25),
    "avg-pool": ("F.avg_pool2d(images, 2)", 1.25),
    "randn": ("torch.randn(a.shape)", 0),
    "dropout": ("F.dropout(a, 0.1)", 0),
}
_AT_EVERY_SIZE = ("add", "exp", "sum", "transposed-copy")


def workloads() -> Iterator[Workload]:
    for name, (expression, floats) in (_ELEMENTWISE | _OTHERS).items():
        for millions in (1, 4, 16) if name in _AT_EVERY_SIZE else (4,):
            yield _kernel(name, expression, millions, floats)
    yield _kernel("sort", "a.view(-1).sort(stable=True)", 1, 0)
    for name, forward in (
        ("gelu", "F.gelu(x)"),
        ("softmax", "x.softmax(1)"),
        ("layer-norm", "F.layer_norm(x, (1024,))"),
    ):
        yield _kernel(f"{name}-backward", f"torch.autograd.grad({forward}, x, b)", 4, 0)
    yield stepping("kernels/Adam-4M", "Adam", {}, tensors=1, size=4 * _MILLION, traffic=7 * 4 * 4 * _MILLION)


def _kernel(name: str, expression: str, millions: int, floats: float) -> Workload:
    rows, columns = 1024 * millions, 1024
    inputs: dict[str, Input] = {
        "a": (rows, columns),
        "b": (rows, columns),
        "x": leaf(rows, columns),
        "row": (columns,),
        "column": (rows, 1),
        "images": (4 * millions, 64, 64, 64),
        "indices": integers(columns, rows, columns),
        "rows": integers(rows, rows),
    }
    used = compile(expression, name, "eval").co_names
    return Workload(
        f"kernels/{name}-{millions}M",
        expression,
        {key: source for key, source in inputs.items() if key in used},
        headline=name in _ELEMENTWISE and millions == 4,
        traffic=4 * floats * millions * _MILLION,
    )
