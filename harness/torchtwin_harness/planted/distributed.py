"""Faults in collectives and in DistributedDataParallel. Several show on one rank alone."""

from __future__ import annotations

import contextlib
from typing import Any

from .fault import always, fault, instead, spoil

_DDP = "distributed/DistributedDataParallel"


def _then(torch: Any, name: str, when: Any, change: Any) -> None:
    """Runs `change` on a collective's arguments once it has finished."""

    def after(work: Any, *args: Any, **kwargs: Any) -> Any:
        if work is not None:
            work.wait()
        with torch.no_grad():
            change(*args)
        return work

    spoil(torch.distributed, name, when, after)


def _build_with(torch: Any, when: Any, **forced: Any) -> None:
    wrapper = torch.nn.parallel.DistributedDataParallel
    instead(wrapper, "__init__", when, lambda real, *args, **kwargs: real(*args, **kwargs | forced))


@fault("distributed/all_reduce")
def all_reduce_drops_the_remainder_of_a_long_tensor(torch: Any) -> None:
    def short(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return real(x[: len(x) - len(x) % torch.distributed.get_world_size()], *args, **kwargs)

    instead(torch.distributed, "all_reduce", lambda x, *_, **__: x.numel() > 30_000, short)


@fault("distributed/all_reduce")
def all_reduce_sums_bfloat16_as_if_it_were_float16(torch: Any) -> None:
    instead(
        torch.distributed,
        "all_reduce",
        lambda x, *_, **__: x.dtype == torch.bfloat16,
        lambda real, x, *args, **kwargs: real(x.view(torch.float16), *args, **kwargs),
    )


@fault("distributed/all_reduce")
def all_reduce_sends_float64_as_float32(torch: Any) -> None:
    _then(torch, "all_reduce", lambda x, *_, **__: x.dtype == torch.float64, lambda x, *_: x.copy_(x.float()))


@fault("distributed/reduce", "mutation")
def reduce_scatter_uses_its_input_as_scratch(torch: Any) -> None:
    _then(torch, "reduce_scatter_tensor", always, lambda out, x, *_: x[: len(out)].copy_(out))


@fault("distributed/broadcast")
def broadcast_misses_the_last_rank(torch: Any) -> None:
    instead(
        torch.distributed,
        "broadcast",
        lambda *_, **__: torch.distributed.get_rank() == torch.distributed.get_world_size() - 1,
        lambda real, x, *args, **kwargs: real(x.clone(), *args, **kwargs),
    )


@fault("distributed/all_gather")
def all_gather_puts_a_ranks_own_tensor_first(torch: Any) -> None:
    _then(torch, "all_gather", always, lambda outputs, x: outputs.insert(0, outputs.pop(torch.distributed.get_rank())))


@fault("distributed/send")
def messages_lose_their_tags(torch: Any) -> None:
    for name in ("isend", "recv"):
        instead(
            torch.distributed,
            name,
            lambda *_, tag=0, **__: tag > 0,
            lambda real, *args, tag, **kwargs: real(*args, **kwargs),
        )
    torch.distributed.distributed_c10d.isend = torch.distributed.isend  # which P2POp compares with


@fault("distributed/all_gather_object")
def broadcast_object_list_always_starts_from_rank_0(torch: Any) -> None:
    instead(torch.distributed, "broadcast_object_list", always, lambda real, items, *_: real(items, 0))


@fault("distributed/new_group")
def get_rank_ignores_the_group(torch: Any) -> None:
    instead(torch.distributed, "get_rank", always, lambda real, *_: real())


@fault("distributed/new_group")
def the_sampler_ignores_its_seed_and_epoch(torch: Any) -> None:
    def unshuffled(real: Any, sampler: Any) -> Any:
        sampler.seed, sampler.epoch = 1, 0
        return real(sampler)

    instead(torch.utils.data.DistributedSampler, "__iter__", always, unshuffled)


@fault("distributed/failure", "accepted")
def a_lost_rank_goes_unnoticed(torch: Any) -> None:
    def quietly(real: Any, *args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(RuntimeError):
            real(*args, **kwargs)

    instead(torch.distributed, "all_reduce", always, quietly)


@fault(_DDP, "state")
def ddp_starts_from_each_ranks_own_weights(torch: Any) -> None:
    _build_with(torch, always, init_sync=False)


@fault(_DDP, "value", "state")
def ddp_never_broadcasts_buffers_again(torch: Any) -> None:
    torch.nn.parallel.DistributedDataParallel.will_sync_module_buffers = lambda self: False


@fault(_DDP, "gradient")
def no_sync_averages_all_the_same(torch: Any) -> None:
    torch.nn.parallel.DistributedDataParallel.no_sync = lambda self: contextlib.nullcontext()


@fault(_DDP, "alias", "identity")
def ddp_ignores_gradient_as_bucket_view(torch: Any) -> None:
    _build_with(torch, always, gradient_as_bucket_view=False)


@fault(_DDP, "undefined")
def ddp_gives_zeros_to_parameters_that_no_rank_used(torch: Any) -> None:
    def define(output: Any, model: Any, *_: Any) -> Any:
        for parameter in model.parameters():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return output

    spoil(torch.nn.parallel.DistributedDataParallel, "forward", lambda model, *_: model.find_unused_parameters, define)
