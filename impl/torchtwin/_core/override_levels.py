"""Contexts that turn the `__torch_function__` protocol off, in part or whole."""

from torchtwin import _C

# In step with `Overrides` in core/state.h.
_ON, _MODES_ONLY, _OFF = range(3)


class DisableTorchFunctionSubclass:
    """A context in which arguments' handlers are not asked; modes still are."""

    _level = _MODES_ONLY

    def __enter__(self) -> None:
        self._before = _C._set_overrides(max(self._level, _C._overrides()))

    def __exit__(self, *_: object) -> None:
        _C._set_overrides(self._before)


class DisableTorchFunction(DisableTorchFunctionSubclass):
    """A context in which neither handlers nor modes are asked."""

    _level = _OFF


class _DisableTorchDispatch:
    """Inside it, neither a mode's `__torch_dispatch__` nor a subclass's is asked."""

    def __enter__(self) -> None:
        from torchtwin._transforms.stack import set_modes

        self._before = set_modes([]), _C._skip_handlers(True)

    def __exit__(self, *_: object) -> None:
        from torchtwin._transforms.stack import set_modes

        set_modes(self._before[0])
        _C._skip_handlers(self._before[1])
