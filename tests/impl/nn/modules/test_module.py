import copy
import gc
import pickle
import subprocess
import sys
import weakref

import pytest

import torchtwin as torch
from torchtwin import nn


def tied_model():
    model = nn.Sequential(nn.Linear(3, 3, bias=False), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False))
    model[2].weight = model[0].weight
    return model


def test_a_seed_gives_pytorchs_weights():
    torch.manual_seed(0)
    layer = nn.Linear(2, 2)
    assert layer.weight.flatten().tolist() == pytest.approx([-0.00529398, 0.37932295, -0.58198076, -0.52038747])
    assert layer.bias.tolist() == pytest.approx([-0.27234524, 0.18961591])


def test_ops_on_a_parameter_give_plain_tensors():
    parameter = nn.Parameter(torch.ones(2))
    assert type(parameter * 2) is type(parameter.data) is torch.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"


def test_assignment_sorts_members_by_kind():
    module = nn.Module()
    module.a, module.b, module.c, module.d = nn.Parameter(torch.ones(1)), nn.Buffer(torch.ones(1)), nn.ReLU(), 3
    assert [list(table) for table in (module._parameters, module._buffers, module._modules)] == [["a"], ["b"], ["c"]]
    with pytest.raises(TypeError, match="must be a Parameter"):
        module.a = torch.ones(1)
    del module.a
    assert not hasattr(module, "a")


def test_a_subclass_may_extend_attribute_lookup():
    class Wrapper(nn.Linear):
        def __getattr__(self, name):
            return "caught" if name == "bias" else super().__getattr__(name)

    layer = Wrapper.__new__(Wrapper)
    nn.Module.__init__(layer)
    layer._parameters.update(weight=1, bias=2)
    assert (layer.weight, layer.bias) == (1, "caught")


def test_forgetting_super_init_is_named():
    class Careless(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Careless()


def test_a_tied_weight_survives_conversion_and_copying():
    model = tied_model()
    model(torch.rand(4, 3)).sum().backward()
    weight, grad = model[0].weight, model[0].weight.grad
    model.double()
    assert model[2].weight is weight and weight.grad is grad and grad.dtype is torch.float64
    assert model[1].num_batches_tracked.dtype is torch.int64
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin[0].weight is twin[2].weight is not weight
        assert [name for name, _ in twin.named_parameters()] == ["0.weight", "1.weight", "1.bias"]


def test_zero_grad_leaves_an_undefined_gradient_alone():
    layer = nn.Linear(2, 2)
    held = layer.weight.grad = torch.ones(2, 2, requires_grad=True) * 2
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad is held and not held.requires_grad and not held.any() and layer.bias.grad is None
    layer.zero_grad()
    assert layer.weight.grad is None


def test_loading_reports_every_problem_at_once():
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"bias".*Unexpected.*"extra".*size mismatch for weight'):
        nn.Linear(2, 2).load_state_dict({"weight": torch.ones(3, 2), "extra": torch.ones(1)})


def test_a_meta_module_adopts_loaded_tensors():
    source, layer = nn.Linear(2, 2), nn.Linear(2, 2, device="meta")
    layer.load_state_dict(source.state_dict(), assign=True)
    assert layer.weight.data_ptr() == source.weight.data_ptr() and layer.weight.requires_grad


def test_extra_state_travels_in_the_state_dict():
    class Noted(nn.Module):
        def get_extra_state(self):
            return {"note": 3}

        def set_extra_state(self, state):
            self.note = state["note"]

    model = nn.Sequential(Noted())
    model.load_state_dict(model.state_dict())
    assert model[0].note == 3


def test_hooks_rewrite_inputs_outputs_and_gradients():
    layer, x = nn.Identity(), torch.ones(1, requires_grad=True)
    layer.register_forward_pre_hook(lambda _, args: args[0] + 1)
    layer.register_full_backward_hook(lambda _, grad_input, grad_output: (grad_input[0] * 10,))
    with layer.register_forward_hook(lambda _, args, output: output * 3):
        output = layer(x)
    output.backward()
    assert (output.item(), x.grad.item(), layer(x).item()) == (6, 30, 2)


def test_an_always_call_hook_runs_after_a_failure():
    layer, seen = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda _, args, output: seen.append(output), always_call=True)
    with pytest.raises(RuntimeError):
        layer(torch.ones(3))
    assert seen == [None]


@pytest.mark.parametrize("make", [lambda: nn.LSTM(2, 2), lambda: nn.LazyLinear(2), tied_model])
def test_a_module_dies_without_the_collector(make):
    gc.disable()
    try:
        reference = weakref.ref(make())
        assert reference() is None
    finally:
        gc.enable()


def test_a_small_model_loads_few_layer_files():
    code = "import sys, torchtwin; torchtwin.nn.Linear(1, 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torchtwin.nn.modules.linear" in loaded
    assert not {"numpy", "torchtwin.nn.modules.transformer", "torchtwin.nn.utils"} & set(loaded)


def test_every_layer_is_where_pickles_look_for_it():
    for family, names in nn.modules._FAMILIES.items():
        for name in names.split():
            assert getattr(nn, name).__module__ == f"torchtwin.nn.modules.{family}"


@pytest.mark.parametrize("container", [nn.ParameterDict, nn.ModuleDict])
def test_a_tensor_is_no_list_of_pairs(container):
    with pytest.raises(ValueError, match="pairs of key and value"):
        container().update(torch.ones(3, 3))
