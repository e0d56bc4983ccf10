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
