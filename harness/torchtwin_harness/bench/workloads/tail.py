"""Ops outside the usual layers: factorizations, Fourier transforms, bags, resizing, sparse products and small calls."""

from collections.abc import Callable, Iterator
from typing import Any

from ..workload import Input, Workload, integers, leaf, normal

_IMAGES = (8, 32, 56, 56)

# An expression, and its inputs.
_OTHERS: dict[str, tuple[str, dict[str, Input]]] = {
    "eigvals-100x100": ("torch.linalg.eigvals(a).abs().sum()", {"a": (100, 100)}),
    "lstsq-500x50": ("torch.linalg.lstsq(a, b).solution", {"a": (500, 50), "b": (500, 3)}),
    "conv3d": ("F.conv3d(x, w, None, 1, 1)", {"x": (2, 16, 16, 32, 32), "w": (32, 16, 3, 3, 3)}),
    "conv-transposed": ("F.conv_transpose2d(x, w, None, 2, 1)", {"x": (8, 128, 16, 16), "w": (128, 64, 4, 4)}),
    "conv-depthwise-channels-last": (
        "F.conv2d(x, w, None, 1, 1, 1, 32)",
        {"x": lambda torch: normal(torch, _IMAGES, "x").to(memory_format=torch.channels_last), "w": (32, 1, 3, 3)},
    ),
    "roll": ("x.roll((3, 5), (2, 3))", {"x": _IMAGES}),
    "flip-last": ("x.flip(-1)", {"x": _IMAGES}),
    "pow-fractional": ("x**1.7", {"x": lambda torch: normal(torch, _IMAGES, "x").abs()}),
    "erfc": ("x.erfc()", {"x": _IMAGES}),
    "max-short-rows": ("x.max(1)", {"x": (100_000, 8)}),
    "mv-short-rows": ("x @ v", {"x": (100_000, 8), "v": (8,)}),
    "kron": ("torch.kron(a, b)", {"a": (64, 64), "b": (5, 5)}),
    "einsum-small": ("torch.einsum('bij,bjk->bik', a, b)", {"a": (2, 4, 4), "b": (2, 4, 4)}),
    "tolist": ("x.tolist()", {"x": (100, 100)}),
    "numpy": ("x.numpy()", {"x": (4, 4)}),
    "native-group-norm-small": (
        "torch.native_group_norm(x, w, w, 2, 6, 4, 3, 1e-5)",
        {"x": (2, 6, 4), "w": (6,)},
    ),
    "lu-solve-small": (
        "torch.linalg.lu_solve(*factors, b)",
        {"factors": lambda torch: tuple(torch.linalg.lu_factor(_definite(5)(torch))), "b": (5, 3)},
    ),
    "ldl-solve-small": (
        "torch.linalg.ldl_solve(*factors, b)",
        {"factors": lambda torch: tuple(torch.linalg.ldl_factor(_definite(5)(torch))), "b": (5, 3)},
    ),
}


def workloads() -> Iterator[Workload]:
    for family in (_factorizations, _transforms, _bags, _resizings, _sparse_products):
        yield from family()
    for name, (expression, inputs) in _OTHERS.items():
        yield Workload(f"tail/{name}", expression, inputs)


def _label(shape: tuple[int, ...], dtype: str = "float32") -> str:
    return "x".join(map(str, shape)) + ("" if dtype == "float32" else f"-{dtype}")


def _drawn(shape: tuple[int, ...], dtype: str) -> Callable[[Any], Any]:
    def make(torch: Any) -> Any:
        real = normal(torch, shape, "real")
        drawn = torch.complex(real, normal(torch, shape, "imaginary")) if "complex" in dtype else real
        return drawn.to(getattr(torch, dtype))

    return make


def _definite(order: int) -> Callable[[Any], Any]:
    def make(torch: Any) -> Any:
        root = normal(torch, (order, order), "root")
        return root @ root.T + torch.eye(order)

    return make


def _factorizations() -> Iterator[Workload]:
    squares = [((4, 4), "float32"), ((1000, 3, 3), "float32"), ((32, 32, 32), "float32"), ((128, 128), "float32")]
    squares += [((512, 512), "float32"), ((200, 200), "float64"), ((128, 128), "complex64")]
    for shape, dtype in [*squares, ((4000, 48), "float32"), ((100, 700), "float32")]:
        label, inputs = _label(shape, dtype), {"a": _drawn(shape, dtype)}
        # The signs of the vectors are arbitrary, so the sides are compared on a product.
        svd = "torch.linalg.svd(a, False)"
        yield Workload(f"tail/svd-{label}", svd, inputs, f"(lambda u, s, vh: (s, u * s[..., None, :] @ vh))(*{svd})")
        qr = "torch.linalg.qr(a)"
        yield Workload(f"tail/qr-{label}", qr, inputs, f"(lambda q, r: (r.abs(), q @ r))(*{qr})")
        if shape[-1] == shape[-2]:
            eigh = "torch.linalg.eigh(a)"
            yield Workload(
                f"tail/eigh-{label}", eigh, inputs, f"(lambda w, v: (w, v * w[..., None, :] @ v.mH))(*{eigh})"
            )
    for name in ("svdvals", "eigvalsh"):
        yield Workload(f"tail/{name}-256x256", f"torch.linalg.{name}(a)", {"a": (256, 256)})


def _transforms() -> Iterator[Workload]:
    for name, shape, dtype in (
        ("rfft", (64,), "float32"),
        ("rfft", (4096,), "float32"),
        ("rfft", (1 << 20,), "float32"),
        ("rfft", (4, 48000), "float32"),
        ("rfft", (8192, 32), "float32"),
        ("rfft", (1000, 400), "float32"),
        ("rfft", (256, 1024), "float32"),
        ("rfft", (256, 1024), "float64"),
        ("rfft", (200, 1001), "float32"),
        ("irfft", (256, 513), "complex64"),
        ("fft", (50000, 8), "complex64"),
        ("fft", (64, 4096), "complex64"),
        ("fft", (128, 509), "complex64"),
        ("fft", (10007,), "complex64"),
        ("ifft", (1 << 16,), "complex128"),
        ("fft2", (512, 512), "complex64"),
        ("rfft2", (8, 3, 224, 224), "float32"),
        ("irfft2", (64, 64, 33), "complex64"),
        ("hfft2", (316, 318), "complex64"),
        ("fftn", (48, 48, 48), "complex64"),
    ):
        yield Workload(f"tail/{name}-{_label(shape, dtype)}", f"torch.fft.{name}(x)", {"x": _drawn(shape, dtype)})
    stft = "torch.stft(x, 512, 160, window=w, return_complex=True)"
    yield Workload("tail/stft", stft, {"x": (8, 16000), "w": lambda torch: torch.hann_window(512)})


def _bags() -> Iterator[Workload]:
    for name, rows, width, bags, size, options in (
        ("sum", 100_000, 64, 2048, 20, "mode='sum'"),
        ("sum-narrow", 10_000, 16, 4096, 4, "mode='sum'"),
        ("sum-small", 1000, 32, 8, 5, "mode='sum'"),
        ("weighted", 20_000, 128, 512, 40, "mode='sum', per_sample_weights=scales"),
        ("mean", 20_000, 300, 256, 50, "mode='mean'"),
        ("max", 20_000, 64, 512, 20, "mode='max'"),
    ):
        inputs: dict[str, Input] = {
            "table": (rows, width),
            "indices": integers(rows, bags * size),
            "offsets": _offsets(bags, size),
            "scales": (bags * size,),
        }
        forward = f"F.embedding_bag(indices, table, offsets, {options})"
        yield Workload(f"tail/embedding-bag-{name}", forward, inputs)
        if name in ("sum-narrow", "mean"):
            inputs = inputs | {"table": leaf(rows, width), "grad": (bags, width)}
            yield Workload(
                f"tail/embedding-bag-{name}-backward", f"torch.autograd.grad({forward}, table, grad)", inputs
            )


def _offsets(bags: int, size: int) -> Callable[[Any], Any]:
    """Of bags whose sizes vary around `size`."""
    return lambda torch: torch.arange(bags) * size + integers(size, bags)(torch) * (torch.arange(bags) > 0)


def _resizings() -> Iterator[Workload]:
    def image(shape: tuple[int, ...], dtype: str, layout: str) -> Input:
        return lambda torch: integers(256, *shape)(torch).to(
            getattr(torch, dtype), memory_format=getattr(torch, layout)
        )

    for name, shape, size, mode, dtype, layout in (
        ("photo", (1, 3, 375, 500), (224, 224), "bilinear", "uint8", "contiguous_format"),
        ("photo-channels-last", (1, 3, 375, 500), (224, 224), "bilinear", "uint8", "channels_last"),
        ("frame-bicubic", (1, 3, 1080, 1920), (256, 455), "bicubic", "uint8", "channels_last"),
        ("grey-enlarged", (16, 1, 28, 28), (96, 96), "bilinear", "uint8", "contiguous_format"),
        ("photo-float32", (1, 3, 375, 500), (224, 224), "bilinear", "float32", "contiguous_format"),
    ):
        expression = f"F.interpolate(x, {size}, mode={mode!r}, antialias=True)"
        yield Workload(f"tail/resize-{name}", expression, {"x": image(shape, dtype, layout)})


def _sparse_products() -> Iterator[Workload]:
    def graph(nodes: int, edges: int, layout: str) -> Input:
        def make(torch: Any) -> Any:
            places, weights = integers(nodes, 2, edges)(torch), normal(torch, (edges,), "weights")
            matrix = torch.sparse_coo_tensor(places, weights, (nodes, nodes), check_invariants=True)
            return (
                matrix
                if layout == "unsorted"
                else matrix.coalesce().to_sparse(layout=getattr(torch, f"sparse_{layout}"))
            )

        return make

    for layout, nodes, edges, width in (
        ("coo", 10_000, 100_000, 64),
        ("coo", 100, 500, 16),
        ("unsorted", 10_000, 100_000, 64),
        ("csr", 10_000, 100_000, 64),
        ("csr", 2708, 13_000, 7),
        ("csr", 1024, 100_000, 256),
        ("csc", 10_000, 100_000, 64),
    ):
        inputs = {"a": graph(nodes, edges, layout), "x": (nodes, width)}
        yield Workload(f"tail/sparse-mm-{layout}-{nodes}x{width}", "torch.sparse.mm(a, x)", inputs)
    inputs = {"a": graph(10_000, 100_000, "csr"), "x": leaf(10_000, 64), "y": (10_000, 64), "v": (10_000,)}
    for name, expression in (
        ("mv", "a @ v"),
        ("mm-backward", "torch.autograd.grad(torch.sparse.mm(a, x), x, y)"),
        ("mm-amax", "torch.sparse.mm(a, y, 'amax')"),
        ("sampled-addmm", "torch.sparse.sampled_addmm(a, y, y.T).values()"),
    ):
        yield Workload(f"tail/sparse-{name}", expression, inputs)
