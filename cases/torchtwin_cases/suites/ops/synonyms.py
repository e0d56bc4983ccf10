"""Generated cases that call an op by its other public names, each of which a port binds on its own."""

from __future__ import annotations

from collections.abc import Iterator

from ... import Case, Context
from .arguments import Arguments, keeps_its_shape
from .calls import SYNONYM, is_rearranged


def synonyms(drawn: Arguments, context: Context) -> Iterator[Case]:
    """Such as `x.absolute_()`, `torch.abs_(x)` and `torch.celu(x)`. One that takes other arguments is a vain guess."""
    names = context.oracle("torchtwin_oracle.signatures:synonyms")[drawn.path]
    for name in () if is_rearranged(drawn.entry) else names:
        writes = name.endswith("_")
        calls = [call for call in drawn.calls if call.tensors and (keeps_its_shape(call) or not writes)]
        for number, call in enumerate(drawn.make.some(calls, min(drawn.effort, 2))):
            axes = ("alias", *["inplace"] * writes)
            sample = (call if number else call.bare).sample
            yield drawn.make.case(sample, *axes, form=SYNONYM + name, order=int(drawn.has_gradient(call)))
