"""Scripted modules that go through TorchScript's language, and layers that switch to fused ops without gradients."""

from __future__ import annotations

from typing import Any

from ... import host, torch
from ..api.tours import Tour, Tours
from ..tracing.ops import saved_and_loaded


def _loaded(t: Tour, name: str) -> Any:
    file = t.context.oracle("torchtwin_oracle.scripted_files:archive", name, t.context.seed % 2**32)
    return t.b.let("model", torch.jit.load(host.io.BytesIO(file)))


def language(t: Tour) -> None:
    b, model, x = t.b, _loaded(t, "language"), t.b.let("x", t.dense((3, 4)))
    methods = ("forward", "records", "objects", "texts", "tables", "loops")
    t.each(*([getattr(model, name)(each) for each in (x * 1, x * 3, x * 0)] for name in methods))
    t.each([model.kinds(value) for value in (1, "a", [x], (1, 2.0), {"a": 1}, 2.5)], model(x, scale=2))
    t.each(model.typed([1, 2], {"a": 3}, (4, 5), x), model.packed(x))
    t.each([model.original_name, model.table, model.calls, model.missing, model.span[1], host.repr(model.stack)])
    with t.stop():
        b.assign(model.table, {"c": 3})
        b.assign(model.calls, 7)
        b.assign(model.missing, x)
        again = saved_and_loaded(b, model)
        t.see([getattr(again, name)(x * 1) for name in methods], again.missing)
    t.refuses(
        model(),
        model(x, 1, 2),
        model(x, other=1),
        model(1),
        model.typed([1], {}, (1, 2), None),
        model.typed(1, {}, (1, 2), x),
    )
    t.refuses(host.setattr(model, "calls", "a"), host.getattr(model, "absent"), host.pickle.dumps(model))


def layers(t: Tour) -> None:
    b, model, x = t.b, _loaded(t, "layers"), t.b.let("x", t.dense((2, 3, 4)))
    padding = torch.tensor([[False, False, True], [False, False, False]])
    with t.stop(), b.within(torch.no_grad()):
        t.see(model.eval()(x), model(x, padding), model.attended(x), model.dropped(x))
    t.each([model.unpacked(x), model.dropped(x), model.spectrum(x)])


TOURS: Tours = {"jit.load/language": language, "jit.load/fused_layers": layers}
