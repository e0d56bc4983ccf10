import pytest

import torchtwin as torch


def test_a_module_runs_eagerly_on_the_same_parameters_and_cannot_be_saved(tmp_path):
    layer = torch.nn.Linear(2, 1)
    scripted = torch.jit.script(layer)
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


def test_the_copy_has_its_own_mode():
    model = _model()
    exported = torch.jit.script(model).eval()
    assert all(module.training for module in model.modules())
    model.train()
    assert not any(module.training for module in exported.modules())
