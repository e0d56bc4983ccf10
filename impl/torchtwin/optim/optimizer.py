"""What every optimizer has: parameter groups, state, hooks and state dicts."""

from __future__ import annotations

import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from torchtwin import Tensor, set_grad_enabled
from torchtwin._core.hook_tables import Hook, Table, add_hook
from torchtwin._tensor.gradients import clear_gradients
from torchtwin.utils.hooks import RemovableHandle

__all__ = [
    "Optimizer",
    "ParamsT",
    "StateDict",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict = dict[str, Any]


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates the `step` of another package's optimizer: it is recorded only if the optimizer is differentiable."""

    @functools.wraps(step)
    def guarded(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return guarded


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _Required()
"""A subclass's default for an option that every group has to give."""

_global_pre_hooks: Table = OrderedDict()
_global_post_hooks: Table = OrderedDict()


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_pre_hook`, for all optimizers and ahead of their own hooks."""
    return add_hook(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_post_hook`, for all optimizers and after their own hooks."""
    return add_hook(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        self._opt_called = True
        # A subclass that calls `super().step()` has taken one step, not two.
        if self._in_hooked_step or not (self._hooks or _global_pre_hooks or _global_post_hooks):
            return step(*args, **kwargs)
        self._in_hooked_step = True
        try:
            for hook in (*_global_pre_hooks.values(), *self._hooks_for("step_pre").values()):
                replaced = hook(self, args, kwargs)
                if replaced is None:
                    continue
                if not isinstance(replaced, tuple) or len(replaced) != 2:
                    raise RuntimeError(f"step: a pre-hook gave {replaced!r}; it may give None or (args, kwargs)")
                args, kwargs = replaced
            loss = step(*args, **kwargs)
            for hook in (*self._hooks_for("step_post").values(), *_global_post_hooks.values()):
                hook(self, args, kwargs)
            return loss
        finally:
            self._in_hooked_step = False

    hooked.hooked = True  # type: ignore[attr-defined]
    return hooked


def _fit_to(param: Tensor, value: Any, key: Any = None) -> Any:
    """Saved state with its tensors in the dtype of a floating `param`. Step counts keep theirs."""
    if isinstance(value, Tensor):
        return value.to(param.dtype) if param.is_floating_point() and key != "step" else value
    if isinstance(value, dict):
        return {name: _fit_to(param, item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_fit_to(param, item) for item in value)
    return value


class Optimizer:
    """The base of all optimizers. A subclass passes its default options here and defines `step`."""

    # Wrappers often subclass this without calling `__init__`, so these have defaults on the class.
    _hooks: dict[str, Table] | None = None
    _in_hooked_step = False
    _opt_called = False

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError(f"{type(self).__name__}: got one tensor as params; put it in a list")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        entries: list[Any] = list(params)
        if not entries:
            raise ValueError(f"{type(self).__name__}: params is empty, so there is nothing to optimize")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls) or not getattr(cls.step, "hooked", False):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def _patch_step_function(self) -> None:
        """Wrappers that skip `__init__` call this to get step hooks, which every subclass has here already."""

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        blocks = [
            f"\nParameter Group {index}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for index, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(blocks)})"

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure` recomputes the loss and the gradients; its result is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or with `set_to_none=False` detach and zero in place those that exist."""
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters with options of their own; the defaults fill in the rest."""
        if not isinstance(param_group, dict):
            raise TypeError(f"add_param_group: a group is a dict, not a {type(param_group).__name__}")
        entries = param_group["params"]
        if isinstance(entries, set):
            raise TypeError("add_param_group: a set's order changes from run to run; give the params as a list")
        entries = [entries] if isinstance(entries, Tensor) else list(entries)
        params = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        if names and len(names) != len(params):
            raise ValueError(f"add_param_group: {len(names)} of {len(params)} params have names; name all or none")
        self._check_new_params(params)
        if self.param_groups and bool(names or "param_names" in param_group) != ("param_names" in self.param_groups[0]):
            raise ValueError("add_param_group: name the params in every group or in none")
        for option, default in self.defaults.items():
            if default is required and option not in param_group:
                raise ValueError(f"add_param_group: the group needs a value for {option}")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for option, default in self.defaults.items():
            param_group.setdefault(option, default)
        self.param_groups.append(param_group)

    def _check_new_params(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"add_param_group: params must be tensors, but one is a {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("add_param_group: a param is the result of an op, so it gets no grad; use a leaf")
        distinct = set(map(id, params))
        if len(distinct) < len(params):
            warnings.warn("a group has duplicate parameters; each entry will be stepped", stacklevel=4)
        if any(id(param) in distinct for group in self.param_groups for param in group["params"]):
            raise ValueError("add_param_group: a param is already in another group")

    def state_dict(self) -> StateDict:
        """The state and the groups, with each parameter replaced by its number. The tensors are not copied."""
        for hook in self._hooks_for("state_dict_pre").values():
            hook(self)
        numbers: dict[int, int] = {}
        groups, count = [], 0
        for group in self.param_groups:
            # A parameter that a group lists twice goes by its last position.
            numbers = {id(param): count + place for place, param in enumerate(group["params"])} | numbers
            count += len(group["params"])
            options = {key: value for key, value in group.items() if key != "params"}
            groups.append({**options, "params": [numbers[id(param)] for param in group["params"]]})
        state = {numbers[id(key)] if isinstance(key, Tensor) else key: value for key, value in self.state.items()}
        return self._filtered("state_dict_post", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over the options and state that `state_dict` returned, matching parameters by position."""
        from copy import deepcopy

        state_dict = self._filtered("load_state_dict_pre", state_dict.copy())
        groups = deepcopy(state_dict["param_groups"])
        saved_sizes, sizes = ([len(group["params"]) for group in side] for side in (groups, self.param_groups))
        if saved_sizes != sizes:
            raise ValueError(f"load_state_dict: the saved groups have {saved_sizes} params, but these have {sizes}")
        params: dict[Any, Tensor] = {}
        for saved, current in zip(groups, self.param_groups):
            params.update(zip(saved["params"], current["params"]))
            saved["params"] = current["params"]
            if "param_names" in current:
                saved.setdefault("param_names", current["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[params.get(key, key)] = _fit_to(params[key], value) if key in params else value
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._hooks_for("load_state_dict_post").values():
            hook(self)

    def _hooks_for(self, event: str) -> Table:
        return (self._hooks or {}).get(event, OrderedDict())

    def _add_hook(self, event: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        self._hooks = self._hooks or {}
        return add_hook(self._hooks.setdefault(event, OrderedDict()), hook, prepend)

    def _filtered(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in self._hooks_for(event).values():
            replaced = hook(self, state_dict)
            state_dict = state_dict if replaced is None else replaced
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return a new `(args, kwargs)`."""
        return self._add_hook("step_pre", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("step_post", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before a state dict is made."""
        return self._add_hook("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on each new state dict. It may return another."""
        return self._add_hook("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on a shallow copy before loading. It may return another."""
        return self._add_hook("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return self._add_hook("load_state_dict_post", hook, prepend)
