import pytest

import torchtwin as torch
from torchtwin import nn


@pytest.fixture
def layer():
    made = nn.Linear(2, 1)
    made(torch.ones(2)).backward()
    yield made
    torch.__future__.set_swap_module_params_on_conversion(False)
    torch.__future__.set_overwrite_module_params_on_conversion(False)


def test_overwriting_leaves_the_old_parameter_as_it_was(layer):
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    old = layer.weight
    layer.double()
    assert (old.dtype, old.grad.dtype, layer.weight.grad.dtype) == (torch.float32, torch.float32, torch.float64)


def test_swapping_keeps_the_objects_even_across_devices(layer):
    torch.__future__.set_swap_module_params_on_conversion(True)
    weight, grad = layer.weight, layer.weight.grad
    assert layer.float().half().weight.grad.tolist() == [[1, 1]]
    layer.to("meta")
    assert layer.weight is weight and weight.grad is grad and weight.is_meta and grad.is_meta


@pytest.mark.parametrize("assign", [False, True])
def test_a_swapping_load_keeps_the_objects_and_asks_a_subclass(layer, assign):
    class Halved(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is torch.Tensor.module_load:
                return args[1].as_subclass(torch.Tensor) / 2
            return super().__torch_function__(func, types, args, kwargs)

    torch.__future__.set_swap_module_params_on_conversion(True)
    weight = layer.weight
    state = {"weight": torch.ones(1, 2).as_subclass(Halved), "bias": torch.ones(1, dtype=torch.float64)}
    layer.load_state_dict(state, assign=assign)
    assert layer.weight is weight and type(weight) is nn.Parameter and weight.tolist() == [[0.5, 0.5]]
    assert layer.bias.dtype is (torch.float64 if assign else torch.float32) and layer.bias.requires_grad


def test_a_flag_is_not_taken_for_a_dtype(layer):
    with pytest.raises(TypeError, match="dtype"):
        layer.to("cpu", True)
