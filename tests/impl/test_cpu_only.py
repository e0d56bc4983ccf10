import pytest

import torchtwin as torch


def test_there_is_no_other_device():
    for part in (torch.cuda, torch.accelerator, torch.mps, torch.backends.cudnn, torch.backends.mps):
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


@pytest.mark.parametrize("function", [torch.onnx.export])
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


def test_the_compilers_settings_and_marks_change_nothing(monkeypatch):
    monkeypatch.setattr(torch._dynamo.config, "suppress_errors", True)
    torch._dynamo.reset()
    assert torch._dynamo.disable(abs)(-1) == torch.fx.wrap(abs)(-1) == 1
    assert isinstance(torch.compile(torch.nn.ReLU()), torch._dynamo.eval_frame.OptimizedModule)


def test_control_flow_and_checks_run_eagerly():
    assert torch.cond(torch.tensor(False), torch.neg, torch.square, (torch.tensor(3),)) == 9
    assert torch.while_loop(lambda x: x < 5, lambda x: (x * 2,), (torch.tensor(1),)) == (8,)
    assert (repr(torch.sym_max(2, 1.0)), torch.sym_min(2, 1), isinstance(1, torch.SymInt)) == ("2.0", 1, False)
    with pytest.raises(RuntimeError, match="too few"):
        torch._check(False, lambda: "too few")
    with pytest.raises(AssertionError, match="too few"):
        torch._assert(torch.tensor(False), "too few")


def test_ranges_are_checked_eagerly():
    assert torch.sym_constrain_range(5, min=5, max=5) is torch.sym_constrain_range_for_size(0) is None
    with pytest.raises(RuntimeError, match="7 is not within"):
        torch.sym_constrain_range(7, max=5)
    with pytest.raises(RuntimeError, match="-1 is not within"):
        torch.sym_constrain_range_for_size(-1)
    with pytest.raises(RuntimeError, match="above 2"):
        torch.sym_constrain_range_for_size(1, max=2)


def test_compile_takes_a_mode_or_options():
    assert torch.compile(abs, mode="default", name="size", recompile_limit=2)(-1) == 1
    with pytest.raises(RuntimeError, match="one or the other"):
        torch.compile(abs, mode="default", options={"max_autotune": True})


def test_nothing_is_a_cuda_tensor_and_products_take_no_out_dtype():
    x = torch.ones(1, 1)
    with torch.cuda.stream(None), torch.cuda.device(-1):
        assert not isinstance(x, torch.cuda.FloatTensor) and torch.get_device_module(x.device) is torch.cpu
    for product, operands in [(torch.mm, [x] * 2), (torch.bmm, [x[None]] * 2), (torch.addmm, [x] * 3)]:
        with pytest.raises(NotImplementedError):
            product(*operands, out_dtype=torch.float32)


def test_private_names_that_frameworks_use():
    from torchtwin.utils._foreach_utils import _group_tensors_by_device_and_dtype

    cpu, tensors = torch.device("cpu"), [torch.ones(1), torch.ones(1).int(), torch.ones(2)]
    assert _group_tensors_by_device_and_dtype([tensors], with_indices=True)[cpu, torch.float32][1] == [0, 2]
    assert torch.backends.cpu.get_cpu_capability() in ("AVX512", "AVX2", "DEFAULT")
    assert "get_num_threads" in torch.__config__.parallel_info() and "PyTorch" in torch.__config__.show()
