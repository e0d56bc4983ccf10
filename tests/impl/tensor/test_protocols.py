import collections
import copy
import pickle

import numpy as np
import pytest

import torchtwin as torch


class Mine(torch.Tensor):
    pass


class Finer(Mine):
    pass


@pytest.mark.parametrize(
    "name",
    ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"],
)
def test_numpy_shares_memory_both_ways(name):
    array = np.zeros((4, 6), name)[1:, ::2].T
    tensor = torch.from_numpy(array)
    assert (tensor.dtype, tensor.stride()) == (getattr(torch, name), (2, 6))
    tensor[1, 2] = 1
    assert array[1, 2] == 1
    back = tensor.numpy()
    assert (back.dtype, back.strides, back.ctypes.data) == (array.dtype, array.strides, array.ctypes.data)


def test_memory_that_an_array_shows_stays_put():
    tensor = torch.arange(100.0)
    array = tensor.numpy()
    with pytest.raises(RuntimeError):
        tensor.resize_(10_000)
    del tensor
    torch.zeros(100)
    assert array.sum() == 4950


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: torch.from_numpy(np.ones(3)[::-1]), ValueError),
        (lambda: torch.from_numpy(np.ones(3, ">f4")), ValueError),
        (lambda: torch.from_numpy(np.array(["a"])), TypeError),
        (lambda: torch.from_numpy([1.0]), TypeError),
        (lambda: torch.ones(1, requires_grad=True).numpy(), RuntimeError),
        (lambda: torch.ones(1, dtype=torch.bfloat16).numpy(), TypeError),
        (lambda: torch.tensor([1j]).conj().numpy(), RuntimeError),
    ],
)
def test_what_numpy_cannot_share_is_refused(call, error):
    with pytest.raises(error):
        call()


def test_numpy_values_mix_with_tensors():
    x = torch.tensor([1.0, 2.0])
    assert (np.float32(2) * x).tolist() == (x * np.int64(2)).tolist() == [2, 4]
    assert isinstance(x + np.ones(2), torch.Tensor)
    assert x[np.array([1, 0])].tolist() == [2, 1]
    assert x.view(np.int64(2), 1).shape == (2, 1)
    assert torch.tensor([np.float64(1), np.float32(2)]).dtype is torch.float64


def test_dlpack_and_buffers_share_memory():
    tensor, raw = torch.zeros(2), bytearray(8)
    np.from_dlpack(tensor)[0] = 3
    torch.from_dlpack(tensor)[1] = 4
    torch.frombuffer(raw, dtype=torch.int16, offset=2, count=1)[0] = 258
    assert (tensor.tolist(), bytes(raw)) == ([3, 4], b"\0\0\2\1\0\0\0\0")
    assert torch.as_tensor(tensor) is tensor


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_keep_strides_class_and_attributes(duplicate):
    original = torch.arange(6.0).view(2, 3).t()[1:].as_subclass(Mine)
    original.note = ["kept"]
    made = duplicate(original)
    assert (type(made), made.note, made.stride(), made.tolist()) == (Mine, ["kept"], (1, 3), [[1, 4], [2, 5]])
    assert made.data_ptr() != original.data_ptr()
    assert duplicate([torch.float16, torch.device("cpu"), torch.Size([2]), torch.add]) == [
        torch.float16,
        torch.device("cpu"),
        (2,),
        torch.add,
    ]


def test_a_deep_copy_of_views_shares_memory_as_they_do():
    root = torch.zeros(4)
    new_root, new_view = copy.deepcopy([root, root[2:]])
    new_view.fill_(1)
    assert (new_root.tolist(), root.tolist()) == ([0, 0, 1, 1], [0] * 4)


def test_results_take_the_most_derived_subclass_and_keep_their_history():
    x = torch.ones(2, requires_grad=True)
    mine, finer = x.as_subclass(Mine), torch.ones(2).as_subclass(Finer)
    assert [type(t) for t in (mine + 1, 1 - mine, mine[0], mine * finer, torch.cat([x, mine]), mine.max(0).values)] == [
        *(Mine,) * 3,
        Finer,
        Mine,
        Mine,
    ]
    (mine * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]
    assert type(torch.nn.Parameter(torch.ones(1)) * 2) is torch.Tensor


def test_any_object_can_take_over_an_op():
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return (func, types, kwargs) if func is not torch.mul else NotImplemented

    assert torch.add(torch.ones(1), Duck(), alpha=2) == (torch.add, (Duck,), {"alpha": 2})
    assert torch.stack([Duck()])[0] is torch.stack
    with pytest.raises(TypeError):
        torch.mul(torch.ones(1), Duck())


def test_a_mode_sees_each_op_once():
    seen = []

    class Log(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **kwargs or {})

    with Log():
        torch.ones(2).sinc() + 1
    torch.ones(2)
    assert seen == ["ones", "sinc", "add"]


def test_legacy_constructors():
    assert (torch.Tensor(2, 3).shape, torch.Tensor([2, 3]).tolist(), torch.Tensor().shape) == ((2, 3), [2, 3], (0,))
    assert isinstance(torch.LongTensor([1.5]), torch.LongTensor)
    assert not isinstance(torch.ones(1), torch.LongTensor)
    assert torch.ones(1).type("torch.DoubleTensor").new(2).type() == "torch.DoubleTensor"
    assert type(Mine([1.0])) is Mine


def test_data_and_grad_keep_a_subclass():
    class Tagged(torch.Tensor):
        pass

    x = Tagged([1.0, 2.0]).requires_grad_()
    assert (type(x.data), x.data.requires_grad, x.data.data_ptr()) == (Tagged, False, x.data_ptr())
    assert type(torch.autograd.grad(x.sum(), x)[0]) is Tagged
    assert type(torch.nn.Parameter().data) is type(torch.nn.UninitializedParameter().data) is torch.Tensor


def test_equality_with_an_array_is_by_element():
    tensor, array = torch.tensor([1.0, 2.0]), np.array([1.0, 5.0])
    assert (tensor == array).tolist() == (array == tensor).tolist() == [True, False]


def test_a_subclass_made_from_data_is_no_view():
    class Tagged(torch.Tensor):
        pass

    with torch.no_grad():
        made = Tagged([1.0])
    assert made._base is None
    assert made.mul_(torch.ones(1, requires_grad=True)).requires_grad


@pytest.mark.skipif(np.__version__ < "2", reason="copy=False is only a wish before NumPy 2")
def test_an_array_that_may_not_be_a_copy_cannot_be_cast():
    with pytest.raises(ValueError, match="copy"):
        np.array(torch.ones(2), dtype="int8", copy=False)


def test_a_wrapped_function_and_the_helpers_of_handlers():
    overrides, seen = torch.overrides, []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            assert func not in overrides.get_default_nowrap_functions()
            seen.append((func.__name__, overrides.is_tensor_method_or_property(func)))
            return super().__torch_function__(func, types, args, kwargs)

    @overrides.wrap_torch_function(lambda x: (x,))
    def doubled(x):
        return x * 2

    assert doubled(Watched([1.0])).data.tolist() == [2]
    assert seen == [("doubled", False), ("__get__", True), ("tolist", True)]
    assert torch.Tensor.grad.__get__ in overrides.get_default_nowrap_functions()
    with overrides.BaseTorchFunctionMode():
        assert doubled(torch.ones(1)).tolist() == [2]


def test_unrelated_subclasses_are_compared_by_value():
    left, right = (torch.ones(1).as_subclass(type(name, (torch.Tensor,), {})) for name in "AB")
    assert ((left == right).tolist(), (left != right).tolist()) == ([True], [False])


def test_a_subclass_is_asked_about_backward_and_hooks_but_not_as_data():
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    seen, tensor = [], torch.Tensor._make_subclass(Watched, torch.ones(()), True)
    tensor.register_hook(lambda grad: grad * 3)
    tensor.backward()
    assert type(torch.as_tensor(tensor, dtype=torch.float64)) is torch.Tensor and type(tensor.new(1)) is Watched
    assert seen == [torch.Tensor.register_hook, torch.Tensor.backward, torch.Tensor.new] and tensor.grad == 3


def test_data_is_not_asked_to_handle_its_own_conversion():
    class Lazy(collections.UserList):
        __torch_function__ = classmethod(lambda *arguments: "handled")

    assert torch.is_tensor(Lazy()) is False and torch.numel(Lazy()) == "handled"
    assert torch.tensor(Lazy([1])).tolist() == torch.as_tensor(Lazy([1])).tolist() == [1]


def test_handlers_see_equality_properties_and_einsum_as_in_pytorch():
    class Seen(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, len(args)

    plain = torch.ones(2, 2)
    seen = plain.as_subclass(Seen)
    assert (seen == plain, plain.__eq__(seen), seen.T) == (("__eq__", 2), ("eq", 2), ("__get__", 1))
    assert torch.einsum("ij,jk", [plain, seen]) == ("einsum", 3)
