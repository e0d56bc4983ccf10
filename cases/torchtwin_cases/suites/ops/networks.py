"""Generated calls of layers and products, with sizes and options as networks have them.

The database's samples are a few elements wide, and a library picks its kernel by channels, taps and rows. So each size
is drawn on its own, in every other call sometimes as large as in a real network. A costly call is drawn again.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ... import Case, Data
from ...layouts import relaid
from ...tensors import FLOATS
from . import geometry, traits, values
from .assembly import Assembler
from .entries import Sample

Shape = tuple[int, ...]

_MOST_ELEMENTS, _MOST_PRODUCTS = 90_000, 8_000_000
#: The bounds of a layer's few largest calls, which have no gradient: for their inputs, their result and their products.
_LARGEST = 1_100_000, 70_000, 70_000_000
_VAST = 4_500_000, 4_500_000, 1_200_000_000
_CHANNELS = (1, 1, 2, 3, 4, 8), (16, 32, 64, 130, 256, 512, 1024, 2048)
_BATCH = (1, 1, 2, 3), (8, 33)
_SIDE = (1, 1, 2, 3, 4, 7), (14, 16, 33, 56, 112, 1500)
_WIDTH = (1, 1, 2, 3, 8, 16), (32, 64, 65, 128, 384, 768, 1000, 4096, 33_000)


@dataclass(frozen=True)
class _Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: int  # elements
    terms: int = 1  # that go into each of those


class Networks:
    def __init__(self, make: Assembler, samples: list[Sample], count: int, large: bool = True) -> None:
        self.make, self.samples, self.count, self.path = make, samples, count, make.entry.path
        self.pick, self.large, self.share_of_large = make.pick, large, 0.0
        self.widths: tuple[Shape, Shape] = _WIDTH
        self.rank = int(found[1]) if (found := re.search(r"(\d)d$", self.path)) else 0
        name = self.path.removeprefix("nn.functional.")
        draw = next((draw for pattern, draw in _LAYERS.items() if re.fullmatch(pattern, name)), None)
        self._draw = draw if make.dtype in FLOATS or draw in (_product, _linear) else None

    def cases(self) -> Iterator[Case]:
        for number in range(self.count * (4 if "conv" in self.path or "attention" in self.path else 2)):
            self.share_of_large = 0.4 if number % 2 and self.large and self.make.dtype in FLOATS else 0.0
            if sample := self._first(_is_moderate):
                yield self._case(self._relaid(sample), order=int(self.chance(0.7)))
                if number % 4 == 3 and self.make.dtype in FLOATS and not traits.mixes(self.path):
                    yield from self._with_nan(sample)

    def _with_nan(self, sample: Sample) -> Iterator[Case]:
        """One NaN in one operand. A kernel for large sizes may swallow it, or spread it."""
        place = self.pick([place for place, data in enumerate(sample.tensors) if data.dtype == self.make.dtype])
        if "attention" in self.path:
            # PyTorch's kernel spreads a NaN that a mask hides, and swallows one among fewer keys than a vector holds.
            if sample.tensors[1].shape[-2] < 16 or "is_causal" in sample.kwargs:
                return
            place = 0
        spoilt = sample.tensors[place].array().copy()
        spoilt.flat[self.make.rng.integers(spoilt.size)] = math.nan
        spoilt_sample = sample.with_tensors({place: values.like(sample.tensors[place], spoilt)})
        yield self.make.case(spoilt_sample, "network", "nan", ignore=("strides",))

    def largest(self, count: int) -> Iterator[Case]:
        """Calls that are large in several sizes at once."""
        self.share_of_large = 0.7
        for _ in range(count * (self.make.dtype in FLOATS)):
            if sample := self._first(_is_among_largest):
                yield self._case(sample, order=0)
        yield from (
            self._case(sample, order=1) for sample in self._square((130, 144, 192), partial(_is_within, _LARGEST))
        )

    def vast(self) -> Iterator[Sample]:
        """Calls as large as those of real networks, whose results are too large to be read whole."""
        self.share_of_large = 0.85
        yield from filter(None, [self._first(_is_vast) for _ in range(3)])
        yield from self._square((515, 768, 1030), _is_vast)
        yield from self.long_context()

    def long_context(self) -> Iterator[Sample]:
        """Attention with thousands of queries and of keys, for which a library has a kernel in tiles."""
        if self._draw is _attention:
            options = {"is_causal": self.chance()}
            yield Sample(
                tuple(self.floats(1, 1, 4100, 16) for _ in "qkv"), options, ((None, self.make.dtype, (), False),)
            )

    def _square(self, widths: Shape, fits: Callable[[int, _Call], bool]) -> Iterator[Sample]:
        """A product that is large in all three sizes."""
        self.widths, self.share_of_large = (widths, widths), 0.0
        yield from filter(None, [self._first(fits)] if self._draw in (_product, _linear) else ())

    def _case(self, sample: Sample, order: int) -> Case:
        is_ambiguous = any(map(geometry.is_ambiguous, sample.tensors))
        is_ambiguous |= "conv" in self.path and self.rank == 3 and 1 in sample.tensors[1].shape[2:]
        axes = "network", *["large"] * bool(self.share_of_large)
        return self.make.case(sample, *axes, order=order, ignore=("strides",) * is_ambiguous)

    def _first(self, fits: Callable[[int, _Call], bool]) -> Sample | None:
        """The first drawn call that fits, by the elements of its inputs and its other sizes."""
        trains = self.make.dtype in self.make.entry.differentiable
        for call in (self._draw(self) for _ in range(60)) if self._draw else ():
            indices = (0, 1) if call.kwargs.get("return_indices") else (None,)
            outputs = tuple((index, self.make.dtype, (), trains and not index) for index in indices)
            sample = Sample(call.args, call.kwargs, outputs)
            if fits(sum(data.numel for data in sample.tensors), call):
                return sample
        return None

    def _relaid(self, sample: Sample) -> Sample:
        """Half of the calls keep their operands row-major."""
        layouts = (
            ("", "channels_last", "channels_last", "transposed", "permuted", "stepped", "offset")
            if self.chance()
            else ("",)
        )
        moved = {}
        for place, data in enumerate(sample.tensors):
            if (layout := self.pick(layouts)) and data.shape:
                moved[place] = geometry.permuted(data, self.make.rng) if layout == "permuted" else relaid(data, layout)
        return sample.with_tensors(moved)

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.make.rng.random() < probability)

    def size(self, small: tuple[int, ...], large: tuple[int, ...]) -> int:
        return int(self.pick(large if self.chance(self.share_of_large) else small))

    def sizes(self, small: tuple[int, ...], large: tuple[int, ...]) -> Shape:
        """One for each spatial dimension, mostly all alike."""
        drawn = [self.size(small, large) for _ in range(self.rank)]
        return tuple(drawn[:1] * self.rank if self.chance(0.7) else drawn)

    def floats(self, *shape: int, low: float = -1, high: float = 1, trains: bool = True) -> Data:
        trains &= self.make.dtype in self.make.entry.differentiable
        low, high = (0, 5) if "int" in self.make.dtype else (low, high)
        return values.drawn(Data.of(0, self.make.dtype, requires_grad=trains), shape, (low, high), self.make.rng)

    def indices(self, *shape: int, below: int) -> Data:
        return values.drawn(Data.of(0, "int64"), shape, (0, below - 1), self.make.rng)

    def maybe(self, data: Data) -> Data | None:
        return data if self.chance(0.7) else None

    def batch(self) -> Shape:
        return (self.size(*_BATCH),) if self.chance(0.9) else ()

    def covering(self, outputs: Shape, reach: Shape, stride: Shape, padding: Shape) -> Shape:
        """The sides of an input that has about so many windows, and sometimes a remainder."""
        return tuple(
            max((count - 1) * step + span - 2 * pad + int(self.make.rng.integers(step)), 1)
            for count, span, step, pad in zip(outputs, reach, stride, padding)
        )


def _is_moderate(inputs: int, call: _Call) -> bool:
    return inputs + call.result <= _MOST_ELEMENTS and call.result * call.terms <= _MOST_PRODUCTS


def _is_within(bounds: Shape, inputs: int, call: _Call) -> bool:
    return all(size <= most for size, most in zip((inputs, call.result, call.result * call.terms), bounds))


def _is_among_largest(inputs: int, call: _Call) -> bool:
    return not _is_moderate(inputs, call) and _is_within(_LARGEST, inputs, call)


def _is_vast(inputs: int, call: _Call) -> bool:
    return not _is_within(_LARGEST, inputs, call) and _is_within(_VAST, inputs, call)


def _convolution(d: Networks) -> _Call:
    groups, inner, outer = d.size((1, 1, 1, 2), (1, 4, 32)), d.size(*_CHANNELS), d.size(*_CHANNELS)
    if d.chance(0.3):  # depthwise
        groups, inner, outer = max(d.size(*_CHANNELS), 2), 1, d.pick((1, 1, 2))
    kernel, dilation = d.sizes((1, 1, 2, 3, 3, 3), (4, 5, 7, 11, 16, 32)), d.sizes((1,), (1, 2, 3, 8))
    stride = d.pick((kernel, d.sizes((1, 1, 2), (2, 3, 4, 10, 16)), d.sizes((1,), (2,))))
    reach = tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation))
    padding = d.pick([(0,) * d.rank] * 2 + [tuple(span // 2 for span in reach)] * 2 + [d.sizes((1,), (2, 5))])
    batch, coarse = d.batch(), d.sizes(*_SIDE)
    fine = d.covering(coarse, reach, stride, padding)
    options: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if "transpose" in d.path:
        sides, result, weight = coarse, fine, d.floats(groups * inner, outer, *kernel)
        options["output_padding"] = tuple(d.pick((0, step - 1)) for step in stride)
    else:
        sides, result, weight = fine, coarse, d.floats(groups * outer, inner, *kernel)
        if max(stride) == 1 and d.chance(0.2):
            options["padding"], result = "same", fine
    args = d.floats(*batch, groups * inner, *sides), weight, d.maybe(d.floats(groups * outer))
    return _Call(args, options, math.prod((*batch, groups * outer, *result)), inner * math.prod(kernel))


def _pool(d: Networks) -> _Call:
    kernel, outputs = d.sizes((1, 2, 2, 3, 3), (5, 7, 13, 16, 33)), d.sizes(*_SIDE)
    stride = d.pick((kernel, d.sizes((1, 2, 2), (3, 8))))
    padding = tuple(d.pick((0, taps // 2)) for taps in kernel)
    options: dict[str, Any] = {"stride": stride, "padding": padding, "ceil_mode": d.chance(0.3)}
    options |= {"return_indices": d.chance(0.3)} if "max" in d.path else {"count_include_pad": d.chance()}
    leading = (*d.batch(), d.size(*_CHANNELS))
    x = d.floats(*leading, *d.covering(outputs, kernel, stride, padding))
    return _Call((x, kernel), options, math.prod(leading + outputs), math.prod(kernel))


def _adaptive_pool(d: Networks) -> _Call:
    leading, outputs = (*d.batch(), d.size(*_CHANNELS)), d.sizes((1, 1, 2, 3), (6, 7, 32))
    options = {"return_indices": d.chance(0.3)} if "max" in d.path else {}
    return _Call((d.floats(*leading, *d.sizes(*_SIDE)), outputs), options, math.prod(leading + outputs))


def _linear(d: Networks) -> _Call:
    inner, outer = d.size(*d.widths), d.size(*d.widths)
    rows = (*(d.size(*_BATCH) for _ in range(d.pick((0, 0, 1, 1, 2, 3)))), d.size(*d.widths))
    args = d.floats(*rows, inner), d.floats(outer, inner), d.maybe(d.floats(outer))
    return _Call(args, {}, math.prod(rows) * outer, inner)


def _product(d: Networks) -> _Call:
    rows, inner, columns = (d.size(*d.widths) for _ in range(3))
    depth = d.pick((0, 1, 2, 2, 3)) if d.path == "matmul" else int("bmm" in d.path)
    first = second = batch = tuple(d.size((1, 2, 3), (8, 12, 70)) for _ in range(depth))
    if d.path == "matmul":
        first, second = (d.pick((batch, batch, batch[1:], (), tuple(d.pick((1, n)) for n in batch))) for _ in range(2))
    last = () if d.path.endswith("mv") else (columns,)
    args: tuple[Data, ...] = d.floats(*first, rows, inner), d.floats(*second, inner, *last)
    if "add" in d.path:
        args = d.floats(*d.pick(((rows, *last), last, ()))), *args
    return _Call(args, {}, math.prod((*batch, rows, *last)), inner)


def _attention(d: Networks) -> _Call:
    batch, shared, repeats = d.size((1, 1, 2), (3,)), d.size((1, 2), (4, 8)), d.pick((1, 1, 2, 4))
    queries, width = (
        d.size((1, 1, 2, 8, 9), (16, 64, 130, 1030)),
        d.size((4, 8, 16), (32, 64, 64, 72, 80, 96, 128, 256)),
    )
    keys, heads = d.pick((queries, d.size((1, 5, 16), (33, 257, 1030, 4100)))), shared * repeats
    lengths = (heads, queries, width), (shared, keys, width), (shared, keys, d.pick((width, width, width // 2)))
    options: dict[str, Any] = {"enable_gqa": True} if repeats > 1 else {}
    options |= {"scale": 0.25} if d.chance(0.3) else {}
    shape = d.pick(((queries, keys), (batch, 1, 1, keys), (batch, 1, queries, keys), (1, heads, queries, keys)))
    hiding = values.drawn(Data.of(False), shape, (0, 1), d.make.rng)
    options |= d.pick(({}, {"is_causal": True}, {"attn_mask": hiding}, {"attn_mask": d.floats(*shape, trains=False)}))
    return _Call(tuple(d.floats(batch, *each) for each in lengths), options, batch * heads * queries * width, 2 * keys)


def _fewest_values(d: Networks) -> tuple[int, float]:
    """How few values a norm may get, and their spread. Two have a gradient only if their variance is near `eps`."""
    return (2, 2.0**-7) if d.chance(0.25) else (3, 1.0)


def _row_norm(d: Networks) -> _Call:
    least, spread = _fewest_values(d)
    row = (*d.pick(((), (), (3,))), max(d.size(*_WIDTH), least))
    x = d.floats(*d.batch(), d.size(*_WIDTH), *row, low=-spread, high=spread)
    scales = d.maybe(d.floats(*row)), d.maybe(d.floats(*row))
    return _Call((x, row, *scales[: 1 if "rms" in d.path else 2]), {"eps": 1e-5}, x.numel)


def _channel_norm(d: Networks) -> _Call:
    d.rank = d.pick((0, 1, 2, 2, 3)[d.path.endswith("instance_norm") :])
    groups = d.pick((1, 2, 32)) if "group" in d.path else 1
    least, spread = _fewest_values(d)
    channels, sides = groups * d.size(*_CHANNELS), tuple(max(side, least) for side in d.sizes(*_SIDE))
    x = d.floats(max(d.size(*_BATCH), least * (not sides)), channels, *sides, low=-spread, high=spread)
    options: dict[str, Any] = {"weight": d.maybe(d.floats(channels)), "bias": d.maybe(d.floats(channels))}
    if "group" in d.path:
        return _Call((x, groups), options, x.numel)
    statistics = d.floats(channels, trains=False), d.floats(channels, low=0.5, high=2, trains=False)
    options["training" if "batch" in d.path else "use_input_stats"] = d.chance(0.7)
    return _Call((x, *statistics), options, x.numel)


def _classes(d: Networks) -> _Call:
    rows, classes = d.size(*_WIDTH), d.size((2, 3, 10), (100, 1000, 4097, 32_000, 50_257))
    pixels = d.pick(((), (), (d.size(*_SIDE),), (d.size(*_SIDE), 3)))
    scores = d.floats(rows, classes, *pixels, low=-8, high=8)
    if "softmax" in d.path:
        return _Call((scores, 1), {}, scores.numel)
    options: dict[str, Any] = {"reduction": d.pick(("mean", "mean", "sum", "none"))}
    options |= d.pick(({}, {"ignore_index": 0}, {"weight": d.floats(classes, low=0.5, trains=False)}))
    options |= {"label_smoothing": 0.125} if "cross" in d.path and d.chance(0.3) else {}
    return _Call((scores, d.indices(rows, *pixels, below=classes)), options, rows)


def _embedding(d: Networks) -> _Call:
    rows, width = d.size((2, 10), (300, 1000, 40_000)), d.size(*_WIDTH)
    tokens = d.indices(*d.batch(), d.size(*_WIDTH), below=rows)
    options = d.pick(({}, {}, {"padding_idx": 0}, {"scale_grad_by_freq": True}))
    return _Call((d.floats(rows, width), tokens), options, tokens.numel * width)


def _resizing(d: Networks) -> _Call:
    model = d.pick(d.samples)
    mode, d.rank = model.kwargs["mode"], len(model.tensors[0].shape) - 2
    leading, sides = (d.size(*_BATCH), d.size(*_CHANNELS)), d.sizes(*_SIDE)
    factor = d.pick((2.0, 2.0, 4.0, 8.0, 1.5, 1.1, 0.5, 0.3, 1.0))
    outputs = d.sizes(*_SIDE) if (by_size := d.chance()) else tuple(math.ceil(side * factor) for side in sides)
    options: dict[str, Any] = {"mode": mode} | ({"size": outputs} if by_size else {"scale_factor": factor})
    options |= {"align_corners": d.chance()} if "linear" in mode or "cubic" in mode else {}
    # With a result of one column, PyTorch's antialiasing repeats the first row.
    can_smooth = mode in ("bilinear", "bicubic") and "16" not in d.make.dtype and min(outputs[-1], sides[-1]) > 1
    options |= {"antialias": d.chance(0.3)} if can_smooth else {}
    # Where a size stays or doubles in spite of the factor, PyTorch's gradient is that of other weights than it used.
    trains = by_size or all(side * factor % 1 == 0 or int(side * factor) not in (side, 2 * side) for side in sides)
    return _Call((d.floats(*leading, *sides, trains=trains),), options, math.prod(leading + outputs))


def _padding(d: Networks) -> _Call:
    mode, d.rank = d.make.entry.name.rpartition(".")[2].removesuffix("_negative"), d.pick((1, 2, 2, 3))
    leading, sides = (*d.batch(), d.size(*_CHANNELS)), d.sizes((2, 3, 7), (16, 56, 1500, 66_000))
    pads = [min(d.size((0, 1, 1, 2), (3, 15, 200, -1)), side - 1) for side in sides[::-1] for _ in range(2)]
    result = math.prod(side + pads[-2 * dim - 1] + pads[-2 * dim - 2] for dim, side in enumerate(sides))
    return _Call((d.floats(*leading, *sides), tuple(pads), mode), {}, math.prod(leading) * result)


_LAYERS: dict[str, Callable[[Networks], _Call]] = {
    r"conv(_transpose)?\dd": _convolution,
    r"(max|avg)_pool\dd": _pool,
    r"adaptive_(max|avg)_pool\dd": _adaptive_pool,
    "linear": _linear,
    "matmul|b?mm|mv|addmm|addmv|baddbmm": _product,
    "scaled_dot_product_attention": _attention,
    "(layer|rms)_norm": _row_norm,
    "(batch|instance|group)_norm": _channel_norm,
    "(log_)?softmax|cross_entropy|nll_loss": _classes,
    "embedding": _embedding,
    "interpolate": _resizing,
    "pad": _padding,
}
