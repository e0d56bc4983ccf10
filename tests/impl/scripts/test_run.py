import pytest


def test_torch_and_its_submodules_are_ours(run):
    source = """
        import torch.nn.functional as F
        import torch.backends.cudnn
        from torch.nn.modules.linear import Linear
        import torchtwin
        assert torch is torchtwin and F is torchtwin.nn.functional and Linear is torchtwin.nn.Linear
        assert torch.backends.cudnn.__name__ == "torch.backends.cudnn"
        for statement in ("torch.absent", "torch.backends.cudnn.absent", "torch.ao.absent"):
            try:
                exec(statement)
            except AttributeError as error:
                print(statement[-2:] in str(error) and "gap in torchtwin" in str(error))
    """
    assert run(source) == (0, "True\n" * 3, "")


@pytest.mark.parametrize("start", [["program.py"], ["-m", "program"]])
@pytest.mark.parametrize("ending", ["sys.exit(3)", "1 / 0", "("])
def test_arguments_status_and_traceback_are_pythons(run, start, ending):
    source = f"""
        import atexit, sys
        atexit.register(lambda: print(sys.modules["__main__"].mark))
        mark = __name__, __file__, sys.argv, [p for p in sys.path if "search_path" not in p]
        {ending}
    """
    assert run(source, *start, "-m", "--help") == run(source, *start, "-m", "--help", launcher=())


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_get_torchtwin(run, method):
    source = f"""
        import multiprocessing
        import torch

        def report():
            print(torch.__spec__.name)

        if __name__ == "__main__":
            worker = multiprocessing.get_context({method!r}).Process(target=report)
            worker.start()
            worker.join()
    """
    assert run(source)[:2] == (0, "torchtwin\n")


def test_install_works_in_code_but_not_after_pytorch(run):
    source = """
        import sys, types
        import torchtwin
        sys.modules["torch"] = types.ModuleType("torch")
        try:
            torchtwin.install()
        except RuntimeError as error:
            print("already imported" in str(error))
        del sys.modules["torch"]
        torchtwin.install()
        torchtwin.install()
        import torch
        print(torch is torchtwin)
    """
    assert run(source, launcher=()) == (0, "True\nTrue\n", "")


def test_a_missing_script_is_named(run):
    status, _, message = run("", "absent.py")
    assert status == 2 and "absent.py" in message


def test_packages_that_ask_for_pytorchs_version_get_ours(run):
    source = """
        import importlib.metadata
        found = importlib.metadata.distribution("torch")
        print(found.version, found.files)
    """
    assert run(source) == (0, "2.13.0+cpu None\n", "")


def test_frameworks_can_parse_the_arguments_of_to(run):
    source = "import torch; print(*torch._C._nn._parse_to('cpu', torch.half, True))"
    assert run(source) == (0, "cpu torch.float16 True None\n", "")


def test_code_on_the_command_line_and_its_subprocesses_get_torchtwin(run):
    inner = "import torch.nn, functorch; print(torch.__spec__.name, functorch.vmap is torch.vmap)"
    outer = f"import subprocess, sys; {inner}; sys.stdout.flush(); subprocess.run([sys.executable, '-c', {inner!r}])"
    assert run("", "-c", outer) == (0, "torchtwin True\n" * 2, "")


def test_everything_goes_by_pytorchs_name(run):
    source = """
        import importlib.util, pickle, torch
        print(torch.__name__, torch.float64.__module__, torch.Tensor.__module__, torch.nn.init.zeros_.__module__)
        print(torch.utils.data.DataLoader.__module__, torch.distributions.Normal.__module__, torch.nn.Module)
        print(pickle.dumps(torch.nn.ReLU, 0).split()[0], importlib.util.find_spec("torch.absent"))
        print(repr(torch.nn.Parameter(torch.ones(1))).split()[-2])
    """
    assert run(source)[1].splitlines() == [
        "torch torch torch torch.nn.init",
        "torch.utils.data.dataloader torch.distributions.normal <class 'torch.nn.modules.module.Module'>",
        "b'ctorch.nn.modules.activation' None",
        "tensor([1.],",
    ]


def test_plain_pickles_cross_to_pytorch_and_back(run):
    pytest.importorskip("torch")
    source = """
        import pathlib, pickle, torch
        torch.manual_seed(0)
        tagged, layer = torch.arange(6.0)[2:], torch.nn.TransformerEncoderLayer(2, 1, 3, 0.0, "gelu")
        tagged.tag = 5
        kinds = [torch.float16, torch.Size([2]), torch.device("cpu"), torch.add, torch.eye(2).to_sparse()]
        mine = [tagged, layer, torch.optim.Adam(layer.parameters()), torch.ones(2).to(torch.uint16), kinds]
        file = pathlib.Path("stored")
        def shown(tagged, layer, optimizer, wide, kinds):
            values = [round(value, 4) for value in layer.linear2(torch.ones(3)).tolist()], wide.tolist()
            tensors = tagged.tolist(), tagged.tag, layer(torch.ones(1, 2)).shape, kinds[4].to_dense().tolist()
            return values, tensors, type(optimizer), kinds[:4]
        print(not file.exists() or shown(*pickle.loads(file.read_bytes())) == shown(*mine))
        file.write_bytes(pickle.dumps(mine))
    """
    for launcher in (("-m", "torchtwin"), (), ("-m", "torchtwin")):
        status, printed, errors = run(source, launcher=launcher)
        assert (status, printed) == (0, "True\n"), errors


def test_every_public_name_of_pytorch_imports_and_what_we_lack_raises_when_used(run, monkeypatch):
    monkeypatch.setenv("TORCHTWIN_OWN_COMPANIONS", "1")
    source = """
        import importlib, typing, pytest, torch
        from torchtwin._scripts.placeholders import _lines, _members
        modules = [name for name in _lines() if "tensorboard" not in name and ":" not in name]
        found = [getattr(importlib.import_module(name), member) for name in modules for member in _members(name)]
        assert len(modules) > 900 and len(found) > 8000

        from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy, fully_shard
        from torch.fx.node import Node
        from torch.utils.data import IterDataPipe
        assert Node is torch.fx.Node and not isinstance(torch.nn.ReLU(), FullyShardedDataParallel)
        assert torch.ao.quantization.QuantStub is torch.quantization.QuantStub
        assert not torch.distributed.rpc.is_available()
        assert {ShardingStrategy.FULL_SHARD: 1}[ShardingStrategy.FULL_SHARD] and typing.Optional[IterDataPipe[int]]
        class Pipe(IterDataPipe[int]):
            def __init__(self): pass
        for use, name in ((fully_shard, "fully_shard"), (Pipe, "IterDataPipe")):
            with pytest.raises(NotImplementedError, match=name + ".* gap in torchtwin"):
                use()
    """
    status, _, errors = run(source)
    assert status == 0 and not errors, errors


def test_a_name_that_we_lack_is_searched_for_once(run):
    source = """
        import torch
        from torchtwin._scripts import placeholders
        first, placeholders._implemented = torch.jagged, None
        print(torch.jagged is first, "gap" in repr(first))
    """
    assert run(source) == (0, "True True\n", "")
