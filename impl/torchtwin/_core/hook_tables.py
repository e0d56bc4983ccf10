"""Adding to a table of hooks, which tensors, graph nodes, modules and optimizers all keep."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from torchtwin.utils.hooks import RemovableHandle

Hook = Callable[..., Any]
Table = OrderedDict[int, Any]


def add_hook(
    table: Table, hook: Hook, prepend: bool = False, flags: Iterable[tuple[Table, bool]] = ()
) -> RemovableHandle:
    """Put `hook` into `table`, and its id into each side table whose flag is set."""
    sides = [side for side, wanted in flags if wanted]
    handle = RemovableHandle(table, extra_dict=sides)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    for side in sides:
        side[handle.id] = True
    return handle
