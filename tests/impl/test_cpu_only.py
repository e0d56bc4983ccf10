import pytest

import torchtwin as torch


def test_there_is_no_other_device():
    for part in (torch.cuda, torch.accelerator, torch.mps, torch.distributed, torch.backends.cudnn, torch.backends.mps):
        assert part.is_available() is False
    assert (torch.cuda.device_count(), torch.version.cuda) == (0, None)
    with pytest.raises(AssertionError, match="CPU alone"):
        torch.cuda.synchronize()


def test_backend_flags_are_restored():
    with torch.backends.cudnn.flags(benchmark=True):
        assert torch.backends.cudnn.benchmark and not torch.backends.cudnn.enabled
    assert torch.backends.cudnn.enabled and not torch.backends.cudnn.benchmark


def test_the_version_compares_as_one():
    version = torch.__version__
    assert version >= "2.8" and version > (2, 9, 1) and version > "2.13.0rc1" and version < "10"
    assert version == "2.13+cpu" and version != "unknown" and version in {"2.13.0+cpu"}


@pytest.mark.parametrize("function", [torch.onnx.export, torch.distributed.init_process_group, torch.jit.freeze])
def test_what_is_missing_says_that_it_is_our_gap(function):
    with pytest.raises(NotImplementedError, match="gap in torchtwin"):
        function(None)


def test_a_compiled_module_wraps_the_original_as_in_pytorch():
    layer = torch.nn.Linear(2, 1)
    compiled = torch.compile(layer, mode="reduce-overhead").eval()
    compiled.note = "passed on"
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    assert (compiled.in_features, layer.note, layer.training) == (2, "passed on", False)
    assert torch.equal(compiled(torch.ones(2)), layer(torch.ones(2)))
    assert torch.compile(fullgraph=True)(abs) is abs


def test_tensorboard_writes_tensors(tmp_path):
    pytest.importorskip("tensorboardX")
    from torchtwin.utils.tensorboard import SummaryWriter

    with SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("the_loss", torch.ones((), requires_grad=True), 1)
        writer.add_histogram("the_weights", torch.arange(9.0), 1)
    (events,) = tmp_path.iterdir()
    assert b"the_loss" in events.read_bytes() and b"the_weights" in events.read_bytes()
