"""The caller's stack, for anomaly mode and the leak detector."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from traceback import StackSummary

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_stack() -> StackSummary:
    """Outermost frame first, ending at the last line outside torchtwin. It keeps no frame alive."""
    import traceback

    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    stack = traceback.StackSummary.extract(traceback.walk_stack(frame), lookup_lines=False)
    stack.reverse()
    return stack
