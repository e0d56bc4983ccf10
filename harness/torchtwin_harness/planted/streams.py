"""Faults in random streams."""

from __future__ import annotations

from typing import Any

from .fault import always, fault, instead, spoil


@fault("random/randperm")
def randperm_ignores_its_generator(torch: Any) -> None:
    instead(torch, "randperm", lambda *_, generator, **k: True, lambda real, *a, generator, **k: real(*a, **k))


@fault("random/rand", "generator")
def rand_with_a_generator_also_advances_the_global_one(torch: Any) -> None:
    spoil(torch, "rand", lambda *_, generator, **k: True, lambda y, *_, **k: (torch.randint(2, ()), y)[1])


@fault("random/randn", "generator")
def randn_draws_a_word_too_many_after_a_partial_block(torch: Any) -> None:
    def wrong(y: Any, *_: Any, generator: Any = None, **kwargs: Any) -> Any:
        if y.numel() > 16 and y.numel() % 16:
            torch.rand(1, generator=generator)
        return y

    spoil(torch, "randn", always, wrong)


@fault("random/uniform_")
def uniform_fills_a_transposed_tensor_in_logical_order(torch: Any) -> None:
    def wrong(real: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return x.copy_(real(x.contiguous(), *args, **kwargs))

    instead(torch.Tensor, "uniform_", lambda x, *_, **k: not x.is_contiguous(), wrong)


@fault("random/manual_seed", "value", "generator")
def manual_seed_does_not_restart_the_same_seed(torch: Any) -> None:
    instead(torch, "manual_seed", lambda seed: seed == torch.initial_seed(), lambda *_: torch.default_generator)


@fault("distributions/Categorical", "value", "generator")
def categorical_draws_one_number_too_many(torch: Any) -> None:
    spoil(torch.distributions.Categorical, "sample", lambda *_: True, lambda y, *_: (torch.rand(1), y)[1])
