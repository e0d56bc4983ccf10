"""Tensors to and from NumPy, DLPack, buffers, Python's own values and files on disk."""

from __future__ import annotations

from typing import Any

from ... import Rule, host, same, torch
from ...tensors import DTYPES
from .draw import Draw, Writer

numpy = host.numpy
_IN_NUMPY = tuple(dtype for dtype in DTYPES if dtype != "bfloat16")


def _array(d: Draw) -> Any:
    """A NumPy array, often a view of another, and perhaps with negative strides."""
    data = d.dense(d.shape(), d.one_of(*_IN_NUMPY))
    array = numpy.array(data.array().tolist(), data.dtype).reshape(data.shape)
    views = (
        (array.T, array[..., ::2], array[1:], array[::-1], numpy.asfortranarray(array), numpy.moveaxis(array, -1, 0))
        if data.shape
        else ()
    )
    return d.b.let("array", d.one_of(array, array, *views))


def _seen_by_both(d: Draw, tensor: Any, array: Any) -> None:
    """A write on either side shows on the other if, and only if, they share memory."""
    d.b.observe("as made", [tensor, array])
    d.b.do(array.fill(1))
    d.fact("the tensor after a write to the array", tensor, "alias")
    d.b.do(tensor.detach().zero_())
    d.fact("the array after a write to the tensor", array, "alias")


def from_array(d: Draw) -> None:
    array, dtype = _array(d), d.one_of(None, None, torch.complex128)
    ways = (
        *(torch.from_numpy(array), torch.from_numpy(array), torch.as_tensor(array, dtype=dtype)),
        *(torch.tensor(array, dtype=dtype), torch.asarray(array, dtype=dtype, copy=d.one_of(None, True))),
    )
    with d.b.attempt("conversion"):
        _seen_by_both(d, d.b.let("tensor", d.one_of(*ways)), array)


def computed_on(d: Draw) -> None:
    """A tensor on memory that is not the library's own, as an image from a decoder is, goes through one more call."""
    shape = d.shape(2, empty=False)
    array = numpy.array((data := d.dense(shape, d.one_of("uint8", "float32", "float64"))).array().tolist(), data.dtype)
    order = d.rng.permutation(len(shape)).tolist()
    x = d.b.let("x", d.one_of(torch.from_numpy(array).permute(order), torch.from_numpy(array.transpose(order))))
    uses = (x.to(torch.float32, copy=True), x.half(), x.clone(), x.contiguous(), x + 1, x.flatten(), torch.cat([x, x]))
    d.b.observe("result", d.one_of(*uses[:2], *uses))


def from_large_array(d: Draw) -> None:
    """Millions of elements in any order, as a decoded video has."""
    sizes, dtype = d.some((3, 1801, 1803), 3), d.one_of("uint8", "float32")
    array = numpy.resize(numpy.arange(251, dtype=dtype), sizes).transpose(d.rng.permutation(3).tolist())
    x = d.b.let("x", d.one_of(torch.tensor, torch.as_tensor, torch.from_numpy)(array))
    d.b.observe("some elements", d.one_of(x, x.contiguous(), x.half())[::300, ::300, ::300].contiguous())


def printed(d: Draw) -> None:
    """The text of a tensor in any layout, and sometimes of one that is too long to show whole."""
    x = d.b.let("x", d.data(d.one_of(None, None, (40, 30))))
    d.b.observe("text", d.one_of(host.repr, host.str)(x))


def to_array(d: Draw) -> None:
    data = d.data(d.shape(empty=False))
    x = d.b.let("x", data)
    x = d.b.let("x", d.one_of(x, x, x.conj(), x.requires_grad_() if "float" in data.dtype else x))
    ways = (x.numpy(), x.numpy(force=True), numpy.asarray(x), numpy.asarray(x, "complex128"), x.detach().numpy())
    with d.b.attempt("conversion"):
        array = d.b.let("array", d.one_of(*ways))
        d.fact("strides", array.strides if min(data.shape, default=0) > 1 else None, "strides")
        _seen_by_both(d, x, array)


def with_arrays(d: Draw) -> None:
    """NumPy's arrays and scalars as operands and indices."""
    x = d.b.let("x", d.data((3, 2), d.one_of("float32", "int64", "float64", "int32")))
    scalar = getattr(numpy, d.one_of("float32", "float64", "int64", "int32", "uint8"))(2)
    rows = numpy.array([2, 0], d.one_of("int64", "int32"))
    array = numpy.array(d.one_of(2, 2, [1, 2]), d.one_of("float32", "float64", "int64"))
    uses = (
        *(
            x * scalar,
            scalar * x,
            x + scalar,
            x > scalar,
            x.pow(scalar),
            torch.tensor(scalar),
            torch.tensor([scalar, 1]),
        ),
        *(
            x[rows],
            x[numpy.int64(1)],
            x[numpy.array([True, False, True])],
            x.view(numpy.int64(-1)),
            x.sum(numpy.int32(0)),
        ),
        *(torch.tensor([rows, rows]), torch.zeros(numpy.int64(2), 1), x.new_tensor(rows), x.clone().fill_(scalar)),
        *(x + array, x - array, x * array, x / array, x.new_tensor(array), torch.as_tensor(array)),
    )
    for number, use in enumerate(d.some(uses, 5)):
        d.attempt(f"use {number}", use)


def through_dlpack(d: Draw) -> None:
    b = d.b
    x = b.let("x", d.data(d.shape(empty=False)))
    y = b.let("y", torch.from_dlpack(d.one_of(x, torch.utils.dlpack.to_dlpack(x))))
    b.observe("y", y)
    b.do(y.zero_())
    d.fact("x after a write to y", x, "alias")
    x = b.let("x", d.data(d.shape(empty=False), d.one_of(*_IN_NUMPY)))
    array = b.let("array", numpy.from_dlpack(x))
    b.observe("from NumPy", torch.from_dlpack(array.copy()))
    b.do(x.zero_())
    d.fact("the array after a write to x", array, "alias")
    d.attempt("with a gradient", torch.from_dlpack(d.weight(2)))


def from_buffer(d: Draw) -> None:
    buffer = d.b.let("buffer", host.bytearray(d.rng.integers(0, 64, 32).tolist()))
    dtype = getattr(torch, d.one_of(*DTYPES[1:]))
    with d.b.attempt("frombuffer"):
        x = d.b.let("x", torch.frombuffer(buffer, dtype=dtype, count=d.one_of(-1, 1, 2, 9), offset=d.one_of(0, 16, 32)))
        d.b.observe("x", x)
        d.b.do(x.zero_())
        d.fact("the buffer after a write", host.bytes(buffer), "alias")


def from_python(d: Draw) -> None:
    shape = d.shape()[:3]
    numbers = d.some([True, 3, 2**40, 0.1, -7, 1e39, 2j, 2**24 + 1, 0], d.one_of(1, 1, 2))

    def nest(sizes: tuple[int, ...]) -> Any:
        return d.one_of(list, list, tuple)(nest(sizes[1:]) for _ in range(sizes[0])) if sizes else d.one_of(*numbers)

    # A float that an integer cannot hold has no defined conversion.
    inexact = torch.float64, torch.float16, torch.bfloat16, torch.complex64
    dtype = d.one_of(None, None, None, *inexact, torch.bool, torch.int64 if 1e39 not in numbers else None)
    d.attempt("tensor", d.one_of(torch.tensor, torch.as_tensor, torch.asarray)(nest(shape), dtype=dtype))
    d.attempt("ragged", torch.tensor([nest((2,)), nest(d.one_of((), (1,), (3,), (2, 1)))]))


def by_class(d: Draw) -> None:
    """The classes of tensors take data or sizes, which differ only in their type."""
    name = d.one_of("Tensor", "Tensor", "FloatTensor", "DoubleTensor", "LongTensor", "IntTensor", "BoolTensor")
    make, length = getattr(torch, name), d.one_of(1, 2, 3)
    for _ in range(2):
        numbers = d.rng.integers(4, size=length).tolist()
        d.attempt("of data", make(d.one_of(numbers, numbers, tuple(numbers), [numbers], [0.5, *numbers])))
    d.attempt("of sizes", d.one_of(make(*numbers), make(torch.Size(numbers)), make()), Rule("metadata"))


def to_python(d: Draw) -> None:
    x = d.b.let("x", d.data(d.one_of(None, None, (), (1,), (1, 1), (0,), (2, 0)), d.one_of(None, "float32")))
    ways = (x.tolist(), x.item(), host.list(x), host.format(x, ".2f"), host.operator.contains(x, 1), host.repr(x))
    casts = (cast(x) for cast in (host.bool, host.int, host.float, host.complex, host.len, host.operator.index))
    for number, way in enumerate(d.some((*ways, *casts), 6)):
        d.attempt(f"value {number}", way)


def on_disk(d: Draw) -> None:
    """By name, by path and through an open file, perhaps over a longer checkpoint."""
    b = d.b
    folder = b.let("folder", host.tempfile.TemporaryDirectory())
    with b.within(folder):
        name = b.let("name", host.os.path.join(folder.name, d.one_of("model.pt", "no suffix", "poids-é.tar.pth")))
        x = b.let("x", d.data(d.shape(1, empty=False)))
        state = {"x": x, "row": x[0], "step": 3, "other": d.data()}
        if d.chance():
            b.do(torch.save(torch.ones(5000), name))
        options = {"_use_new_zipfile_serialization": False} if (legacy := d.chance(0.25)) else {}
        if d.chance(0.3):
            with b.within(file := b.let("file", host.open(name, "wb"))):
                b.do(torch.save(state, file, **options))
        else:
            b.do(torch.save(state, d.one_of(name, host.pathlib.Path(name)), **options))
        d.fact("files", host.os.listdir(folder.name), "structure")
        how = d.one_of({}, {"map_location": "cpu"}, {"weights_only": False}, {"mmap": not legacy})
        loaded = b.let("loaded", torch.load(d.one_of(name, host.pathlib.Path(name)), **how))
        b.observe("loaded", loaded)
        d.shared(x=loaded["x"], row=loaded["row"], original=x)
        b.do(loaded["x"].zero_())
        b.observe("loaded again", torch.load(name)["x"])
        d.attempt("a missing file", torch.load(name + ".old"))


def copied(d: Draw) -> None:
    data = d.data(d.shape(1, empty=False))
    x = d.b.let("x", data)
    if "float" in data.dtype and d.chance():
        d.b.assign(x.requires_grad_().grad, d.dense(data.shape, data.dtype))
    both = [x, x.detach()[0], x]
    copies = d.b.let("copies", d.one_of(host.copy.deepcopy(both), [host.copy.copy(x), x, x]))
    d.b.observe("copies", [copies, copies[0].grad])
    d.shared(x=x, copies=copies)
    d.fact("one object", same(copies[0], copies[2]), "identity")
    d.b.observe("unpickled", host.pickle.loads(host.pickle.dumps(x)))


WRITERS: dict[str, Writer] = {
    "from_numpy/shared": from_array,
    "from_numpy/computed": computed_on,
    "from_numpy/large": from_large_array,
    "Tensor.__repr__/text": printed,
    "Tensor.numpy/shared": to_array,
    "Tensor/numpy_operands": with_arrays,
    "from_dlpack/shared": through_dlpack,
    "frombuffer/shared": from_buffer,
    "tensor/nested": from_python,
    "Tensor/by_class": by_class,
    "Tensor.tolist/numbers": to_python,
    "save/on_disk": on_disk,
    "Tensor/copied": copied,
}
