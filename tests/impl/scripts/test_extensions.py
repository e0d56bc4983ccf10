"""The real torchvision on our ops. `make packages` compares those with its own kernels."""

import importlib.util

import pytest

import torchtwin


@pytest.mark.skipif(not importlib.util.find_spec("torchvision"), reason="needs torchvision")
def test_an_installed_torchvision_runs_on_our_ops_unless_ours_is_asked_for(run, monkeypatch):
    source = """
        import pytest, torch, torchvision
        from torchvision import io, ops
        boxes = torch.tensor([[0.0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 6, 6]])
        print(torchvision.__spec__.name, ops.nms(boxes, torch.tensor([0.2, 0.9, 0.5]), 0.5).tolist())
        ramp = torch.arange(6.0).repeat(1, 1, 6, 1).requires_grad_()
        pooled = ops.roi_align(ramp, [boxes[:1]], (1, 2))
        print(pooled.tolist(), torch.autograd.grad(pooled.sum(), ramp)[0].sum().item())
        pixels = torch.arange(24, dtype=torch.uint8).view(3, 2, 4)
        assert io.decode_image(io.encode_png(pixels)).equal(pixels)
        for bad in (
            lambda: ops.nms(boxes, torch.ones(2), 0.5),
            lambda: ops.roi_align(ramp, torch.tensor([[1.0, 0, 0, 2, 2]]), 2),
            lambda: io.decode_image(pixels.flatten()),
        ):
            pytest.raises(RuntimeError, bad)
    """
    assert run(source) == (0, "torchvision [1, 2]\n[[[[1.0, 3.0]]]] 2.0\n", "")
    monkeypatch.setenv("TORCHTWIN_OWN_COMPANIONS", "1")
    assert run("import torchvision; print(torchvision.__spec__.name)") == (0, "torchtwin.vision\n", "")


def test_any_other_compiled_library_is_refused():
    with pytest.raises(NotImplementedError, match=r"loading .*_scatter_cpu\.so"):
        torchtwin.ops.load_library("/packages/torch_scatter/_scatter_cpu.so")


def test_the_recursive_filter_goes_on_from_earlier_outputs():
    signal, feedback = torchtwin.tensor([[1.0, 0, 0]]), torchtwin.tensor([[-1.0, -1]])
    assert torchtwin._recursive_filter(signal, feedback, torchtwin.tensor([[1.0, 2]])).tolist() == [[4, 6, 10]]
