"""Switches for how `Module.to` and `load_state_dict` put new values into parameters."""

__all__ = [
    "get_overwrite_module_params_on_conversion",
    "get_swap_module_params_on_conversion",
    "set_overwrite_module_params_on_conversion",
    "set_swap_module_params_on_conversion",
]

_overwrites = _swaps = False


def set_overwrite_module_params_on_conversion(value: bool) -> None:
    """Whether converting a module gives it new parameters, and leaves the old objects as they were."""
    global _overwrites
    _overwrites = value


def get_overwrite_module_params_on_conversion() -> bool:
    return _overwrites


def set_swap_module_params_on_conversion(value: bool) -> None:
    """Whether converting and loading go through `utils.swap_tensors`, which can change a parameter's device and class.

    It takes precedence over overwriting.
    """
    global _swaps
    _swaps = value


def get_swap_module_params_on_conversion() -> bool:
    return _swaps
