"""What the harness cannot ask Gloo: other dtypes and layouts, derivatives, and how ranks wait."""

import copy
import socket
import sys

import pytest

import torchtwin as torch
import torchtwin.distributed as dist


def test_every_dtype_and_layout_is_reduced(on_ranks):
    source = """
        R = dist.ReduceOp
        for name in "int16 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 complex32".split():
            for count in (3, 40_000):
                x = torch.full((count,), rank + 1).to(getattr(torch, name))
                dist.all_reduce(x)
                assert x.to(torch.complex64).eq(6).all(), name
        x = torch.tensor([2**63 + 5 if rank == 1 else 7], dtype=torch.uint64)
        dist.all_reduce(x, R.MAX)
        assert x.tolist() == [2**63 + 5]

        x = torch.tensor([256.0 if rank == 0 else 1.0], dtype=torch.bfloat16)
        dist.all_reduce(x)
        assert x.item() == 258  # rounding after each addition would give 256
        x = torch.tensor([float("nan") if rank == 1 else 1.0])
        dist.all_reduce(x, R.MAX)
        assert x.isnan()

        x = torch.arange(6.0)
        dist.all_reduce(x[::2])
        assert x.tolist() == [0, 1, 6, 3, 12, 5]
        x = torch.arange(6.0).view(2, 3).t() if rank else torch.zeros(3, 2)
        dist.broadcast(x, 1)
        assert x.tolist() == [[0, 3], [1, 4], [2, 5]]
        x = torch.tensor([1j]).conj() if rank else torch.tensor([5j])
        dist.all_reduce(x)
        assert x.tolist() == [3j]
        with torch.inference_mode():
            x = torch.ones(2)
        dist.all_reduce(x, async_op=True).wait()
        assert x.tolist() == [3, 3]

        for count in (100, 1_000_003):
            x = torch.randn(count, generator=torch.Generator().manual_seed(rank))
            dist.all_reduce(x)
            dist.all_gather_single(everyones := torch.empty(size, count), x)
            assert everyones.eq(x).all()
    """
    on_ranks(3, source)


def test_derivatives_waiting_and_errors_that_leave_the_group_usable(on_ranks):
    source = """
        import copy, threading
        import torch.distributed.nn.functional as F
        x = torch.tensor([rank + 1.0], requires_grad=True)
        for result, slope in (
            (F.all_reduce(x), 11),
            (F.broadcast(x, 1), [0, 11][rank]),
            (F.reduce(x, 1), 10),
            (sum(part * (i + 1) for i, part in enumerate(F.all_gather(x))), 11 * (rank + 1)),
            (F.reduce_scatter(torch.empty(1), [x, 2 * x]), 21),
            (F.all_to_all_single(torch.empty(2), torch.cat([x, 3 * x])), 31),
            (sum(F.all_to_all([torch.empty(1), torch.empty(1)], [x, 3 * x])), 31),
        ):
            assert torch.autograd.grad(result.sum() * 10**rank, x)[0].item() == slope

        with pytest.raises(dist.DistBackendError, match="rank 0 called all_reduce.SUM. of 1 .* rank 1 .* of 2 float32"):
            dist.all_reduce(torch.ones(rank + 1))
        with pytest.raises(RuntimeError, match="differ in parameter 0: rank 0 had .* shape .1, 2."):
            torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, rank + 1))
        with pytest.raises(ValueError, match="only GPUs"):
            torch.nn.SyncBatchNorm(2)(torch.ones(3, 2))

        # Rank 0 calls nothing until rank 1 has its result.
        x = torch.ones(500_000)
        work = dist.all_reduce(x, async_op=rank == 0)
        open("done", "w").close() if rank else None
        while not os.path.exists("done"):
            time.sleep(0.01)
        assert rank or work.wait()

        # A slow rank is no error, and waiting for it costs little.
        time.sleep(1.5 * rank)
        before = time.process_time()
        dist.barrier()
        assert time.process_time() - before < 0.3

        # Nor are ranks stuck whose other threads will send.
        sender = threading.Timer(1.5, dist.send, (torch.ones(1), 1 - rank))
        sender.start()
        assert dist.recv(torch.ones(1), 1 - rank) == 1 - rank
        sender.join()

        # Buckets start while backward still runs.
        layers = torch.nn.Sequential(*(torch.nn.Linear(8, 8, bias=False) for _ in range(3)))
        model, events = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=1e-4), []
        twin = copy.deepcopy(model)
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
        hook = lambda state, bucket: events.append(bucket.index()) or bf16_compress_hook(state, bucket)
        model.register_comm_hook(None, hook)
        layers[0].weight.register_hook(lambda _: events.append("the first layer"))
        for each in (model, model, twin, twin):
            each(torch.full((1, 8), rank + 1.0)).sum().backward()
        assert events[2:] == [0, 1, "the first layer", 2]
        torch.testing.assert_close(layers[2].weight.grad, twin.module[2].weight.grad, rtol=0.03, atol=0.01)

        # A compiled call communicates each time, and a trace, which could not, is refused.
        def summed(x):
            dist.all_reduce(y := x * 2)
            return y + 1
        compiled = torch.compile(summed)
        assert [compiled(torch.tensor([i + rank])).item() for i in range(6)] == [4 * i + 3 for i in range(6)]
        with pytest.warns(), pytest.raises(RuntimeError, match="cannot record all_reduce"):
            torch.jit.trace(summed, torch.ones(1))
        model = torch.compile(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False)))
        for step in range(6):
            model.zero_grad()
            model(torch.tensor([step + 2.0 * rank])).backward()
            assert model.module.weight.grad.item() == step + 1

        for _ in range(2):
            dist.destroy_process_group()
            dist.init_process_group("mpi")
            dist.barrier()
    """
    on_ranks(2, source)


@pytest.fixture
def alone():
    dist.init_process_group("gloo", "tcp://localhost:1", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def test_a_group_of_one_needs_no_mpi(alone, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    x, out, things = torch.arange(4.0), torch.zeros(4), [None]
    for call in (dist.all_gather_single, dist.reduce_scatter_single, dist.all_to_all_single):
        call(out.zero_(), x)
        assert out.equal(x)
    dist.all_reduce(x, dist.ReduceOp.AVG, dist.new_group([0]), async_op=True).wait()
    dist.reduce(x, 0)
    dist.scatter(out, [x + 1])
    dist.all_gather_object(things, "mine")
    assert (x.tolist(), out.tolist(), things) == ([0, 1, 2, 3], [1, 2, 3, 4], ["mine"])
    model = copy.deepcopy(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1)))
    model(x).backward()
    assert model.module.weight.grad[0].equal(x) and "mpi4py.MPI" not in sys.modules
    assert list(torch.utils.data.DistributedSampler(range(3), shuffle=False)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({}, ValueError, "torchtwin run --nproc-per-node N"),
        ({"backend": "nccl"}, RuntimeError, "name 'gloo' or 'mpi'"),
        ({"timeout": 5}, TypeError, "timedelta"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank < world_size"),
        ({"rank": 0, "world_size": 2}, ValueError, "MASTER_PORT"),
        ({"init_method": "etcd://localhost"}, RuntimeError, "env://"),
    ],
)
def test_a_bad_start_says_what_to_do(arguments, kind, message):
    with pytest.raises(kind, match=message):
        dist.init_process_group(**arguments)
    assert not dist.is_initialized()


def test_ranks_that_another_launcher_spread_over_hosts_are_told_the_command(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(dist.DistNetworkError, match="mpiexec -n 4 torchtwin run"):
        dist.init_process_group("gloo", "tcp://localhost:1", rank=0, world_size=4)


def test_what_transformers_does_with_sharding_as_it_is_imported(run):
    source = """
        from torch.distributed._composable.fsdp import fully_shard
        from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
        from torch.distributed.tensor.placement_types import _StridedShard
        print([Replicate(), Shard(-1), Partial()], Shard(1) == Shard(1) != Shard(0), Shard(1).is_shard(0))
        DTensor()
    """
    _, output, errors = run(source)
    assert output == "[Replicate(), Shard(dim=-1), Partial(sum)] True False\n" and "gap in torchtwin" in errors
