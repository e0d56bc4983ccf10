"""Libraries that import `torch` themselves work under `torchtwin run`."""

import subprocess
import sys
import textwrap


def run(tmp_path, source):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source))
    return subprocess.check_output([sys.executable, "-m", "torchtwin", script], cwd=tmp_path, text=True).splitlines()


def test_einops(tmp_path):
    source = """
        import torch
        from einops import einsum, rearrange, reduce, repeat
        from einops.layers.torch import Rearrange

        x = torch.arange(6.0).view(2, 3).requires_grad_()
        print(rearrange(x, "a b -> (b a)").tolist(), repeat(x[0], "b -> (b 2)").tolist())
        print(torch.nn.Sequential(Rearrange("a b -> b a"))(x).shape, einsum(x, x, "a b, a b -> a").tolist())
        reduce(x, "a b -> a", "max").sum().backward()
        print(x.grad.tolist(), type(x).__module__)
    """
    assert run(tmp_path, source) == [
        "[0.0, 3.0, 1.0, 4.0, 2.0, 5.0] [0.0, 0.0, 1.0, 1.0, 2.0, 2.0]",
        "torch.Size([3, 2]) [5.0, 50.0]",
        "[[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]] torch",
    ]


def test_safetensors(tmp_path):
    source = """
        import torch
        from safetensors import safe_open
        from safetensors.torch import load, load_file, load_model, save, save_file, save_model

        dtypes = torch.bool, torch.int16, torch.bfloat16, torch.float64, torch.float8_e4m3fn
        tensors = {str(dtype): torch.arange(6).view(2, 3).to(dtype) for dtype in dtypes}
        save_file(tensors, "a.safetensors")
        for loaded in load_file("a.safetensors"), load(save(tensors)):
            print(all(loaded[k].dtype is v.dtype and loaded[k].tolist() == v.tolist() for k, v in tensors.items()))
        with safe_open("a.safetensors", "pt") as file:
            print(file.get_slice("torch.int16")[1:, :2].tolist())

        first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
        save_model(first, "b.safetensors")
        load_model(second, "b.safetensors")
        print(torch.equal(first.weight, second.weight))
    """
    assert run(tmp_path, source) == ["True", "True", "[[3, 4]]", "True"]


def test_a_failed_worker_says_how_it_ended_and_the_others_get_their_grace(tmp_path):
    source = """
        import os, pickle, signal, time
        import torch.multiprocessing as mp

        def work(index):
            time.sleep(0.3) if index else os.kill(os.getpid(), signal.SIGKILL)

        running = mp.start_processes(work, nprocs=2, join=False, start_method="fork")
        try:
            while not running.join(grace_period=20):
                pass
        except mp.ProcessExitedException as error:
            copy = pickle.loads(pickle.dumps(error))
            print(copy.error_index, copy.exit_code, copy.signal_name, str(copy) == str(error))
        print(running.processes[1].exitcode)
    """
    assert run(tmp_path, source) == ["0 -9 SIGKILL True", "0"]


def test_workers_write_shared_tensors_and_report_their_errors(tmp_path):
    source = """
        import torch
        import torch.multiprocessing as mp

        def work(index, model, plain):
            model.bias.data[index] = plain[index] = index + 1

        def fail(index):
            assert index == 0, "the second one"

        if __name__ == "__main__":
            model, plain = torch.nn.Linear(2, 2).share_memory(), torch.zeros(2)
            mp.spawn(work, (model, plain), nprocs=2)
            print(model.bias.tolist(), plain.tolist(), model.bias.is_shared(), plain.is_shared())
            try:
                mp.spawn(fail, nprocs=2)
            except mp.ProcessRaisedException as error:
                print(error.error_index, "the second one" in str(error))
    """
    assert run(tmp_path, source) == ["[1.0, 2.0] [1.0, 2.0] True True", "1 True"]
