import copy

import pytest

import torchtwin as torch


@pytest.mark.parametrize("convert", [torch.jit.script, lambda module: torch.jit.trace(module, torch.ones(2))])
def test_a_module_runs_eagerly_on_the_same_parameters_and_cannot_be_saved(convert, tmp_path):
    layer = torch.nn.Linear(2, 1)
    scripted = convert(layer)
    scripted(torch.ones(2)).backward()
    assert layer.weight.grad.tolist() == [[1, 1]]
    for save in (scripted.save, lambda path: torch.jit.save(scripted, path)):
        with pytest.raises(NotImplementedError, match="gap in torchtwin"):
            save(tmp_path / "layer.pt")
    assert not hasattr(layer, "save") and not list(tmp_path.iterdir())


def test_decorators_leave_functions_alone():
    for decorator in (torch.jit.script, torch.jit.export, torch.jit.ignore, torch.jit.ignore(drop=True)):
        assert decorator(abs) is abs


def _model():
    return torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Sequential(torch.nn.Dropout()))


@pytest.mark.parametrize("convert", [torch.jit.script, lambda module: torch.jit.trace(module, torch.ones(3, 2))])
def test_the_copy_has_its_own_mode(convert):
    model = _model()
    exported = convert(model).eval()
    assert all(module.training for module in model.modules())
    model.train()
    assert not any(module.training for module in exported.modules())


def test_a_trace_stays_in_its_mode_and_follows_its_weights():
    model, x = _model().eval(), torch.rand(8, 2)
    traced, expected = torch.jit.trace(model, x), model(x)
    model.train(), traced.train()
    assert traced(x).equal(expected) and model[0].num_batches_tracked == 0
    twin = copy.deepcopy(traced).double()
    twin.load_state_dict(twin.state_dict() | {"0.bias": torch.ones(2).double()}, assign=True)
    torch.testing.assert_close(twin(x.double()).float(), expected + 1)
    assert traced(x).equal(expected)
