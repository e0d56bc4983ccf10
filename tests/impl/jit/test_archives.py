"""Archives put together by hand: code in the form that PyTorch prints, and data in the text form of pickle."""

import copy
import io
import struct
import textwrap
import zipfile

import pytest

import torchtwin as torch

NET = """
class Net(Module):
  __parameters__ = ["weight", "idle", ]
  __buffers__ = ["calls", ]
  weight : Tensor
  idle : Tensor
  calls : Tensor
  training : bool
  sizes : List[int]
  __annotations__["0"] = __torch__.Shift
  gain : Final[float] = 2.
  def forward(self: __torch__.Net, x: Tensor, times: int=1) -> Tensor:
    _0 = torch.add_(self.calls, 1)
    for _1 in range(times):
      x = torch.mul(x, self.weight)
    if self.training:
      x = torch.mul(x, self.gain)
    return (getattr(self, "0")).forward(x, )
  def listed(self: __torch__.Net, sizes: List[int]) -> int:
    return torch.len(sizes)
  def probe(self: __torch__.Net, x: Tensor) -> Tensor:
{probe}
class Shift(Module):
  __parameters__ = []
  __buffers__ = []
  training : bool
  def forward(self: __torch__.Shift, x: Tensor) -> Tensor:
    return torch.add(x, CONSTANTS.c0)
class Pair(NamedTuple):
  low : int
  high : int
class Colour(Enum):
  RED = 1
class Frozen:
  was : bool
  def __enter__(self: __torch__.Frozen) -> NoneType:
    self.was = torch.is_grad_enabled()
    torch.set_grad_enabled(False)
    return None
  def __exit__(self: __torch__.Frozen, a: Any, b: Any, c: Any) -> NoneType:
    torch.set_grad_enabled(self.was)
    return None
def twice(n: int) -> int:
  return torch.mul(n, 2)
"""


def tensor(key, requires_grad):
    storage = f"(Vstorage\nctorch\nFloatStorage\nV{key}\nVcpu\nI2\ntQ"
    return f"ctorch._utils\n_rebuild_tensor_v2\n({storage}I0\n(I2\nt(I1\ntI0{requires_grad:d}\nNtR"


def archive(probe="return x"):
    data = (
        f"c__torch__\nNet\n)\x81(Vweight\n{tensor(0, True)}Vidle\n{tensor(1, True)}Vcalls\n{tensor(2, False)}"
        "Vtraining\nI01\nVsizes\nctorch.jit._pickle\nbuild_intlist\n((I4\nI5\nltR"
        "V0\nc__torch__\nShift\n)\x81(Vtraining\nI01\ndbdb."
    )
    records = {
        "data.pkl": data.encode("latin-1"),
        "data/0": struct.pack("<2f", 2, 3),
        "data/1": bytes(8),
        "data/2": bytes(8),
        "constants.pkl": f"({tensor(0, False)}t.",
        "constants/0": struct.pack("<2f", 10, 20),
        "code/__torch__.py": NET.format(probe=textwrap.indent(probe, "    ")),
        "version": "3\n",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name, contents in records.items():
            file.writestr(f"net/{name}", contents)
    buffer.seek(0)
    return buffer


def probe(code):
    return torch.jit.load(archive(code)).probe(torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True))


@pytest.fixture
def net():
    return torch.jit.load(archive())


def test_forward_follows_arguments_and_mode(net):
    assert net(torch.ones(2)).tolist() == [14, 26]
    assert net.eval()(torch.ones(2), times=2).tolist() == [14, 29]
    assert net.calls.tolist() == [2, 2]


def test_sorted_is_called_by_its_bare_name():
    assert probe("return sorted([3, 1, 2])") == [1, 2, 3]


def test_a_container_argument_of_another_type_is_refused(net):
    assert net.listed((4, 5)) == 2
    with pytest.raises(RuntimeError, match="must be a List"):
        net.listed(4)


def test_it_is_a_module_with_the_archives_members(net):
    assert isinstance(net, torch.jit.ScriptModule) and net.original_name == "Net"
    assert list(net.state_dict()) == ["weight", "idle", "calls"]
    assert [name for name, _ in net.named_children()] == ["0"]
    assert (net.sizes, net.gain) == ([4, 5], 2)
    with pytest.raises(AttributeError, match="constant"):
        net.gain = 3


@pytest.mark.parametrize("set_to_none", [True, False])
def test_zero_grad_leaves_undefined_gradients_alone(net, set_to_none):
    net(torch.ones(2)).sum().backward()
    held = net.weight.grad
    assert held.tolist() == [2, 2]
    net.zero_grad(set_to_none=set_to_none)
    assert net.idle.grad is None
    assert net.weight.grad is (None if set_to_none else held)
    assert held.tolist() == ([2, 2] if set_to_none else [0, 0])


def test_a_trained_module_saves_with_its_new_state(net, tmp_path):
    net(torch.ones(2)).sum().backward()
    torch.optim.SGD(net.parameters(), lr=0.5).step()
    net.sizes = (6,)
    net.eval().save(tmp_path / "net.pt", {"note": "hello"})
    extra = {"note": ""}
    loaded = torch.jit.load(tmp_path / "net.pt", _extra_files=extra)
    assert loaded(torch.ones(2)).tolist() == [11, 22]
    assert (loaded.sizes, loaded.weight.requires_grad, extra) == ([6], True, {"note": b"hello"})


def test_a_deep_copy_is_independent(net):
    twin = copy.deepcopy(net).double()
    assert twin(torch.ones(2)).dtype == torch.float64
    assert (net.weight.dtype, net.calls.tolist()) == (torch.float32, [0, 0])


@pytest.mark.parametrize(
    ("args", "message"), [((), "missing"), ((1,), "must be a Tensor"), ((torch.ones(2), 1, 1), "at most")]
)
def test_wrong_arguments_are_named(net, args, message):
    with pytest.raises(RuntimeError, match=message):
        net(*args)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("i = 1\nwhile torch.lt(i, 9):\n  i = __torch__.twice(i, )\nreturn i", 16),
        ("a, b, = torch.size(x)\nreturn (a, [b], {'k': -inf})", (2, [2], {"k": float("-inf")})),
        ("return torch.format('{} and {0.real}', [1])", "[1] and {0.real}"),
        ("return '\\303\\251'", "é"),
        ("return (torch.floordiv(-7, 2), torch.remainder(-7, 2), torch.div(1, 0))", (-4, 1, float("inf"))),
        ("return torch.slice(torch.append(annotate(List[int], [1]), 2), 1)", [2]),
        ("c = __torch__.Colour.RED\nreturn (__torch__.Pair(1, 2).high, (c).value)", (2, 1)),
        ("return (isinstance(x, Tensor), isinstance([1], List[str]), isinstance(None, Optional[int]))", (1, 0, 1)),
        ("return (torch.slice(x, -1, 1, 9223372036854775807)).tolist()", [[2], [4]]),
        ("return (torch.index(x, [None, torch.tensor([1])])).tolist()", [[2], [4]]),
        ("return (torch.add(torch.select(x, 0, 0), 1, 10)).tolist()", [11, 12]),
        ("return ops.prim.dtype(torch.to(x, torch.device('cpu'), 7))", 7),
        ("return ops.prim.dtype(torch.zeros([1], dtype=4, layout=None, device=None, pin_memory=False))", 4),
        ("return annotate(int, torch.mul(ops.prim.NumToTensor(torch.size(x, 0)), 3))", 6),
        (
            "f = __torch__.Frozen.__new__(__torch__.Frozen)\nwith f:\n  y = torch.neg(x)\n"
            "return (ops.prim.requires_grad(y), ops.prim.requires_grad(torch.neg(x)))",
            (False, True),
        ),
    ],
)
def test_constructs_mean_what_they_do_in_pytorch(code, expected):
    assert probe(code) == expected


def test_code_can_raise():
    with pytest.raises(torch.jit.Error, match=r"builtins\.ValueError: no"):
        probe("ops.prim.RaiseException('no', 'builtins.ValueError')")


def test_grad_mode_is_restored_after_a_call():
    probe("torch.set_grad_enabled(False)")
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import math", "Import"),
        ("return lambda: 1", "Lambda"),
        ("return torch.load('model.pt')", "torch.load"),
        ("return x.data_ptr()", "data_ptr"),
        ("return x.__class__", "__class__"),
        ("return getattr(self, '_parameters')", "_parameters"),
        ("return self.state_dict()", "state_dict"),
        ("self._values = 1", "_values"),
        ("return eval('1')", "eval"),
    ],
)
def test_anything_else_is_refused_by_name(code, name):
    with pytest.raises(RuntimeError, match=name):
        probe(code)


def test_an_unknown_operator_matters_only_if_reached():
    assert probe("if False:\n  torch.unheard_of(x)\nreturn 1") == 1


def test_each_loader_points_to_the_other(tmp_path):
    with pytest.raises(RuntimeError, match=r"jit\.load"):
        torch.load(archive())
    torch.save(1, tmp_path / "one.pt")
    with pytest.raises(RuntimeError, match="a checkpoint, not"):
        torch.jit.load(tmp_path / "one.pt")


def test_replays_follow_the_attributes_that_the_code_reads():
    code = "return torch.mul(x, torch.add(torch.len(self.sizes), int(self.training)))"
    net, x = torch.jit.load(archive(code)), torch.ones(())
    for change, expected in ((net.train, 3), (net.eval, 2), (lambda: net.sizes.append(1), 3), (net.train, 4)):
        change()
        assert [net.probe(x) for _ in range(3)] == [expected] * 3
    assert torch.compiler.explain(net._runs["probe"].compiled).graphs[0].replays == 2


@pytest.mark.parametrize(
    ("code", "seen"),
    [
        ("print(1)", lambda net, printed: printed == "1\n" * 3),
        ("_0 = torch.append(self.sizes, 0)", lambda net, printed: net.sizes == [4, 5, 0, 0, 0]),
        ("self.calls = torch.add(self.calls, x)", lambda net, printed: net.calls.tolist() == [3, 3]),
    ],
)
def test_what_the_code_does_besides_ops_is_done_at_each_call(code, seen, capsys):
    net = torch.jit.load(archive(f"{code}\nreturn x"))
    for _ in range(3):
        net.probe(torch.ones(2))
    assert seen(net, capsys.readouterr().out)


def test_an_argument_is_told_from_the_attribute_that_it_once_was():
    net = torch.jit.load(archive("return torch.add(x, self.calls)"))
    net.probe(net.calls)
    assert net.probe(torch.ones(2)).tolist() == [1, 1]
