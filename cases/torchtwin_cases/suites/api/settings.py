"""Global settings, and what dtypes, devices, tensors and storages tell of themselves."""

from __future__ import annotations

from ... import host, torch
from ...tensors import FLOATS, INTEGERS
from .tours import Tour, Tours


def determinism(t: Tour) -> None:
    b, fills = t.b, torch.utils.deterministic
    state = [
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.get_deterministic_debug_mode(),
    ]
    switches = [
        torch.use_deterministic_algorithms(on, warn_only=warns) for on in (True, False) for warns in (True, False)
    ]
    for switch in (*switches, *map(torch.set_deterministic_debug_mode, ("default", "warn", "error", 0, 1, 2))):
        with t.stop(), t.undoing(torch.set_deterministic_debug_mode, 0):
            b.do(switch)
            t.see(state)
    with t.stop(), t.undoing(torch.set_deterministic_debug_mode, 0):
        b.do(torch.set_deterministic_debug_mode(2))
        t.see(
            fills.fill_uninitialized_memory, torch.empty(3), torch.empty(2, dtype=getattr(torch, t.one_of(*INTEGERS)))
        )
    t.refuses(*map(torch.set_deterministic_debug_mode, ("loud", 3, -1)), torch.use_deterministic_algorithms(1))


def switches(t: Tour) -> None:
    future, backends, sharing, files = torch.__future__, torch.backends, torch.multiprocessing, torch.serialization
    for read, write, value in (
        (torch.is_warn_always_enabled, torch.set_warn_always, True),
        (torch.is_anomaly_enabled, torch.set_anomaly_enabled, True),
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, t.one_of("high", "medium")),
        (future.get_swap_module_params_on_conversion, future.set_swap_module_params_on_conversion, True),
        (backends.mha.get_fastpath_enabled, backends.mha.set_fastpath_enabled, False),
        (backends.cuda.flash_sdp_enabled, backends.cuda.enable_flash_sdp, False),
        (sharing.get_sharing_strategy, sharing.set_sharing_strategy, "file_system"),
        (files.get_crc32_options, files.set_crc32_options, False),
        (files.get_default_load_endianness, files.set_default_load_endianness, files.LoadEndianness.BIG),
        (files.get_default_mmap_options, files.set_default_mmap_options, host.mmap.MAP_SHARED),
    ):
        with t.stop(), t.undoing(write, read()):
            t.see(host.str(read()))
            t.b.do(write(value))
            t.see(host.str(read()))
    with t.stop(), t.undoing(torch.set_default_dtype, torch.float32):
        t.b.do(torch.set_default_tensor_type(t.one_of(torch.DoubleTensor, "torch.DoubleTensor")))
        t.see(torch.ones(1), torch.Tensor([1]))
    with t.stop():
        with t.b.within(backends.cudnn.flags(enabled=False, benchmark=True)):
            t.see(backends.cudnn.enabled, backends.cudnn.benchmark)
        t.see(backends.cudnn.enabled, backends.cudnn.benchmark)
    t.refuses(sharing.set_sharing_strategy("post"), files.set_default_load_endianness("big"))
    t.refuses(files.set_default_mmap_options(0), torch.set_num_interop_threads(0))


def descriptions(t: Tour) -> None:
    floating, whole = getattr(torch, t.one_of(*FLOATS)), getattr(torch, t.one_of(*INTEGERS))
    t.each(host.repr(torch.finfo(floating)), host.repr(torch.iinfo(whole)), torch.finfo(floating) == torch.finfo())
    t.each(host.repr(torch.Size([2, 3]) * 2), host.len(host.set([torch.device("cpu"), torch.device("cpu", 0)])))
    t.refuses(
        torch.finfo(whole), torch.iinfo(floating), whole.to_complex(), torch.device("cpu:0", 1), torch.device(1.5)
    )
    version = t.b.let("version", torch.torch_version.TorchVersion(t.one_of("2.10.0", "2.9.1+cpu", "2.10.0rc1")))
    t.each(
        *([version < other, version == other, version >= other] for other in ("2.9", "2.10", (2, 10, 0), "1.13.1", "x"))
    )
    x = t.b.let("x", t.dense((2, 3)))
    t.each(host.repr(x.max(0)), host.repr(torch.quasirandom.SobolEngine(2, t.chance(), t.one_of(None, 3))))
    t.refuses(torch.quasirandom.SobolEngine(0), torch.quasirandom.SobolEngine(21202))


def tensors(t: Tour) -> None:
    b, x, z = t.b, t.b.let("x", t.data((2, 3), "float32")), t.b.let("z", t.dense((3,), "complex64"))
    t.each([x.is_cpu, x.is_sparse_csr, x.is_pinned(), x.get_device(), x.is_distributed()], host.reversed(x))
    t.each([torch.is_tensor(x), torch.is_tensor(1), x.is_same_size(x.t()), x.is_same_size(x + 1)])
    t.each(x.contiguous().resize(3, 2), x.contiguous().resize_as(x.t()), x.new(size=(0, 2)), torch.Tensor(size=(2, 0)))
    t.each(
        x.dim_order(ambiguity_check=True),
        host.int(x.__dlpack_device__()[0]),
        x.module_load(x + 1),
        x.type("torch.Tensor"),
    )
    t.each(torch.autograd.Variable(x, requires_grad=t.chance()), host.isinstance(x, torch.autograd.Variable))
    for part in (z.real, z.imag):
        with t.stop():
            b.assign(part, t.dense((3,)))
            t.see(z)
    total = t.function("total", "*numbers", lambda numbers: host.sum(numbers) * 2)
    t.each(x.apply_(total), x.map_(x[0] + 1, total), x.map2_(x[0] + 1, x * 2, total))
    t.refuses(x.map_(x.double(), total), t.b.let("w", t.weight(2)).apply_(total), x[None].H, x.type("torch.Nothing"))
    t.refuses(host.operator.contains(x, "a"), host.operator.delitem(x, 0), x[:1, :1].dim_order(ambiguity_check=True))
    t.refuses(
        x.dim_order(ambiguity_check=1), x.to(torch.float64, 1.5), x.to_sparse().__dlpack__(), x.__dlpack__(stream="a")
    )
    array = b.let("array", host.numpy.arange(4.0))
    t.each(
        torch.asarray(host.bytearray(8)),
        torch.asarray(torch.to_dlpack(x)),
        torch.frombuffer(b"abcd", dtype=torch.uint8),
    )
    t.refuses(torch.asarray(array[0], copy=False), torch.frombuffer([1], dtype=torch.uint8))


def storages(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((2, 3), t.one_of("float32", "int16")))
    typed, raw, kind = b.let("typed", x.storage()), b.let("raw", x.untyped_storage()), torch.UntypedStorage
    t.each(
        [raw.element_size(), raw.new().nbytes(), raw.filename, raw.is_pinned()],
        raw[2:5].tolist(),
        kind([1, 2]).tolist(),
    )
    t.each([typed.data_ptr() == x.data_ptr(), typed.resizable(), typed.filename], typed.is_pinned())
    t.each(typed.share_memory_().is_shared(), host.copy.copy(raw).tolist())
    t.each([host.isinstance(typed, each) for each in (torch.FloatStorage, torch.ShortStorage)])
    with t.stop():
        b.do(typed.resize_(2))
        t.see(typed.tolist())
    t.refuses(
        raw[::2], typed[:2], raw.copy_(kind(1)), kind(3).byteswap(torch.int16), torch.FloatStorage(2, dtype=torch.int8)
    )
    t.refuses(kind.from_buffer(b"ab", byte_order="middle", dtype=torch.int16), kind(2, device="meta").tolist())
    t.refuses(torch.TypedStorage(wrap_storage=typed), torch.TypedStorage.from_file("values", False, 1))
    with t.stop(), b.within(folder := b.let("folder", host.tempfile.TemporaryDirectory())):
        name = b.let("name", host.os.path.join(folder.name, "values"))
        b.do(host.pathlib.Path(name).write_bytes(t.rng.bytes(8)))
        t.see(torch.ShortStorage.from_file(name, False, 3).tolist(), kind.from_file(name, True, 5).filename == name)
    # The pickler of `multiprocessing` moves a tensor to shared memory, and whoever unpickles it shares that.
    for sent in (x, x[:0], x.to("meta")):
        with t.stop():
            b.do(torch.multiprocessing.get_all_sharing_strategies())
            pickler = host.multiprocessing.reduction.ForkingPickler
            t.see(received := b.let("received", pickler.loads(pickler.dumps(sent))))
            b.do(received.fill_(3))
            t.see(x)


TOURS: Tours = {
    "use_deterministic_algorithms/tour": determinism,
    "backends/tour": switches,
    "finfo/tour": descriptions,
    "Tensor/tour": tensors,
    "UntypedStorage/tour": storages,
}
