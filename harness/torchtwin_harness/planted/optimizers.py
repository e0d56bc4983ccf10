"""Faults in optimizers and schedulers."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from torchtwin_cases.symptoms import Symptom

from .fault import always, fault, instead, spoil

_ASTRAY: tuple[Symptom, ...] = ("value", "state")


def _around_step(optimizer: Any, when: Callable[..., Any], wrong: Callable[..., Any]) -> None:
    """For each parameter with a gradient where `when(param, group, state)`, run `wrong` with the same before the step.

    What `wrong` returns, if anything, is called after the step.
    """

    def step(real: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        listed = [(p, group, self.state.get(p, {})) for group in self.param_groups for p in group["params"]]
        afterwards = [wrong(*entry) for entry in listed if entry[0].grad is not None and when(*entry)]
        loss = real(self, *args, **kwargs)
        for action in filter(callable, reversed(afterwards)):
            action()
        return loss

    instead(optimizer, "step", always, step)


def _with_option(group: dict[str, Any], **options: Any) -> Callable[[], None]:
    before = {name: group[name] for name in options}
    group.update(options)
    return lambda: group.update(before)


def _unmoved(param: Any, group: Any, state: Any) -> Callable[[], Any]:
    before = param.detach().clone()
    return lambda: param.detach().copy_(before)


def _skipped(param: Any, group: Any, state: Any) -> Callable[[], None]:
    grad, param.grad = param.grad, None
    return lambda: setattr(param, "grad", grad)


@fault("optimizers/SGD", *_ASTRAY)
def sgd_dampens_its_first_step(torch: Any) -> None:
    def start_at_rest(real: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        for group in self.param_groups:
            for param in group["params"]:
                if group["momentum"] and group["dampening"] and param.grad is not None and not param.grad.is_sparse:
                    self.state[param].setdefault("momentum_buffer", torch.zeros_like(param.grad))
        return real(self, *args, **kwargs)

    instead(torch.optim.SGD, "step", always, start_at_rest)


@fault("optimizers/SGD", *_ASTRAY)
def sgd_decays_only_with_momentum(torch: Any) -> None:
    _around_step(
        torch.optim.SGD,
        lambda p, group, state: not group["momentum"],
        lambda p, group, state: _with_option(group, weight_decay=0),
    )


@fault("optimizers/Adam", *_ASTRAY)
def adam_adds_eps_before_the_bias_correction(torch: Any) -> None:
    def scaled(param: Any, group: Any, state: Any) -> Any:
        return _with_option(
            group, eps=group["eps"] / (1 - group["betas"][1] ** (float(state.get("step", 0)) + 1)) ** 0.5
        )

    _around_step(torch.optim.Adam, lambda p, group, state: p is group["params"][0], scaled)


@fault("optimizers/Adam/long")
def adam_stops_correcting_its_bias_after_100_steps(torch: Any) -> None:
    def uncorrected(param: Any, group: Any, state: Any) -> Any:
        first, second = (1 - beta ** (float(state["step"]) + 1) for beta in group["betas"])
        return _with_option(group, lr=group["lr"] * first / second**0.5)

    _around_step(
        torch.optim.Adam, lambda p, group, state: p is group["params"][0] and state.get("step", 0) >= 100, uncorrected
    )


@fault("optimizers/AdamW/half_tiny_steps")
def adamw_truncates_bfloat16_parameters(torch: Any) -> None:
    def truncating(param: Any, group: Any, state: Any) -> Any:
        decayed = param.detach().float() * (1 - group["lr"] * group["weight_decay"])

        def store() -> None:
            first, second = (1 - beta ** float(state["step"]) for beta in group["betas"])
            squares = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"].float() / second
            exact = decayed - group["lr"] * state["exp_avg"].float() / first / (squares.sqrt() + group["eps"])
            param.detach().copy_((exact.view(torch.int32) & -65536).view(torch.float32))

        return store

    _around_step(torch.optim.AdamW, lambda p, group, state: state and p.dtype == torch.bfloat16, truncating)


@fault("optimizers/Adamax/refused", "mutation")
def a_refused_adamax_step_has_already_shrunk_the_parameters(torch: Any) -> None:
    _around_step(
        torch.optim.Adamax, lambda p, group, state: p.grad.is_sparse, lambda p, group, state: p.detach().mul_(0.9)
    )


@fault("optimizers/AdamW/strided")
def adamw_does_not_reach_transposed_parameters(torch: Any) -> None:
    _around_step(torch.optim.AdamW, lambda p, group, state: not p.is_contiguous(), _unmoved)


@fault("optimizers/NAdam", *_ASTRAY)
def nadam_skips_gradients_of_zeros(torch: Any) -> None:
    _around_step(torch.optim.NAdam, lambda p, group, state: not p.grad.is_sparse and not p.grad.any(), _skipped)


@fault("optimizers/RAdam", *_ASTRAY)
def radam_counts_steps_for_the_whole_group(torch: Any) -> None:
    def level(real: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        counts = [state["step"] for state in self.state.values() if state]
        for count in counts:
            count.copy_(max(counts))
        return real(self, *args, **kwargs)

    instead(torch.optim.RAdam, "step", always, level)


@fault("optimizers/RMSprop", *_ASTRAY)
def rmsprop_gives_later_groups_the_default_eps(torch: Any) -> None:
    def added(result: Any, self: Any, group: Any) -> None:
        group["eps"] = self.defaults["eps"]

    torch.optim.RMSprop.add_param_group = torch.optim.Optimizer.add_param_group
    spoil(torch.optim.RMSprop, "add_param_group", lambda self, group: self.state, added)


@fault("optimizers/RMSprop/mixed_scales")
def rmsprop_forgets_averages_under_a_millionth_of_the_largest(torch: Any) -> None:
    def forget(param: Any, group: Any, state: Any) -> None:
        squares = state["square_avg"]
        squares.masked_fill_(squares < 1e-6 * squares.max(), 0)

    def applies(param: Any, group: Any, state: Any) -> bool:
        return bool(state and param.numel() and param.is_floating_point() and not group["centered"])

    _around_step(torch.optim.RMSprop, applies, forget)


@fault("optimizers/ASGD/resumed", *_ASTRAY)
def asgd_forgets_its_count_on_loading(torch: Any) -> None:
    spoil(
        torch.optim.ASGD,
        "load_state_dict",
        always,
        lambda _, self, saved: [state["step"].zero_() for state in self.state.values()],
    )


@fault("optimizers/Adagrad/sparse", *_ASTRAY)
def adagrad_keeps_one_of_repeated_sparse_rows(torch: Any) -> None:
    def first_only(param: Any, group: Any, state: Any) -> Any:
        grad = param.grad
        param.grad = torch.sparse_coo_tensor(grad._indices()[:, :1], grad._values()[:1], grad.shape)
        return lambda: setattr(param, "grad", grad)

    _around_step(
        torch.optim.Adagrad, lambda p, group, state: p.grad.is_sparse and p.grad.coalesce()._nnz() == 1, first_only
    )


@fault("optimizers/Rprop", "mutation", "state", "value")
def rprop_negates_the_gradient_in_place_to_maximize(torch: Any) -> None:
    def negate(param: Any, group: Any, state: Any) -> Any:
        return lambda: setattr(param, "grad", -param.grad)

    _around_step(torch.optim.Rprop, lambda p, group, state: group["maximize"], negate)


@fault("optimizers/Adafactor/large")
def adafactor_misses_the_tail_of_a_large_parameter(torch: Any) -> None:
    _around_step(
        torch.optim.Adafactor,
        lambda p, group, state: p.numel() > 65536,
        lambda p, group, state: _unmoved(p.detach().view(-1)[-3:], group, state),
    )


@fault("optimizers/SparseAdam/refused", "accepted")
def sparse_adam_accepts_a_beta_of_one(torch: Any) -> None:
    instead(
        torch.optim.SparseAdam,
        "__init__",
        lambda self, params, betas: betas[1] == 1,
        lambda real, self, params, betas: real(self, params),
    )


def _schedulers() -> Any:
    return importlib.import_module("torch.optim.lr_scheduler")


@fault("schedulers/MultiStepLR", "state")
def repeated_milestones_count_once(torch: Any) -> None:
    def build(real: Any, self: Any, optimizer: Any, milestones: Any, **options: Any) -> None:
        real(self, optimizer, set(milestones), **options)

    instead(_schedulers().MultiStepLR, "__init__", always, build)


@fault("schedulers/CosineAnnealingLR", "state")
def cosine_annealing_ignores_other_schedulers(torch: Any) -> None:
    instead(
        _schedulers().CosineAnnealingLR,
        "get_lr",
        lambda self: not self._is_initial,
        lambda _, self: self._get_closed_form_lr(),
    )


@fault("schedulers/OneCycleLR", "state")
def one_cycle_leaves_adams_momentum_alone(torch: Any) -> None:
    def rates(real: Any, self: Any) -> Any:
        betas = [group["betas"] for group in self.optimizer.param_groups]
        found = real(self)
        for group, before in zip(self.optimizer.param_groups, betas):
            group["betas"] = before
        return found

    instead(_schedulers().OneCycleLR, "get_lr", lambda self: self.use_beta1, rates)


@fault("schedulers/ReduceLROnPlateau/resumed", "state")
def plateau_forgets_its_best_on_loading(torch: Any) -> None:
    spoil(_schedulers().ReduceLROnPlateau, "load_state_dict", always, lambda _, self, saved: self._reset())
