import math

import numpy as np
import pytest
import torch as pytorch

from torchtwin_cases import Adapter, Builder, Case, Data, Recipe, Rule, codec, host, probe, run, same, torch
from torchtwin_cases.layouts import LAYOUTS, relaid
from torchtwin_cases.tensors import DTYPES, rounded


def observed(builder):
    outcome = run(builder.program(), Adapter(pytorch))
    assert outcome.end == "done", outcome.error
    return {observation.label: observation.value for observation in outcome.observations}


def stateful():
    b = Builder()
    x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
    start = b.let("start", Data.of([10.0, 20.0]))
    b.assign(x.grad, start)
    b.do(x.register_hook(b.function("double", ("g",), lambda g: g * 2)))
    with b.loop("i", 2):
        b.do((x * x).sum().backward())
    with b.attempt("wrong shape"):
        b.assign(x.grad, torch.zeros(3))
    with b.within(torch.no_grad()):
        b.assign(x[..., 0:1], math.inf)
    b.observe("x", x)
    b.observe("grad", x.grad, Rule("exact", "gradient"))
    b.observe("kept", same(x.grad, start))
    b.observe("aliases", probe("aliases", {"x": x, "view": x[1:], "start": start}))
    b.observe("version", probe("version", x))
    return b


def test_hooks_loops_and_probes_run_as_in_python():
    seen = observed(stateful())
    assert seen["grad"].array().tolist() == [18.0, 36.0]
    assert seen["x"].array().tolist() == [math.inf, 2.0]
    assert seen["wrong shape"].types[0] == "RuntimeError"
    assert (seen["kept"], seen["aliases"], seen["version"]) == (True, [["x", "view"]], 1)


def test_a_deleted_variable_is_freed():
    b = Builder()
    before = b.let("before", probe("live_tensors"))
    x = b.let("x", torch.ones(2))
    link = b.let("link", host.weakref.ref(x))
    b.observe("more", probe("live_tensors") - before)
    b.delete(x)
    b.observe("left", link())
    assert observed(b) == {"more": 1, "left": None}


def test_a_missing_name_is_unsupported_even_where_a_refusal_is_allowed():
    b = Builder()
    with b.attempt("call"):
        b.do(torch.no_such_op())
    assert run(b.program(), Adapter(pytorch)).end == "unsupported"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tensors_come_back_as_they_were_made(dtype, layout):
    for storage in (rounded(np.arange(24) / 3, dtype).tobytes(), Recipe(1, 24, 0, 9)):
        data = relaid(Data(dtype, (2, 3, 2, 2), storage), layout)
        adapter = Adapter(pytorch)
        value = adapter.read(adapter.make(data))
        assert (value.dtype, value.strides) == (dtype, data.strides)
        assert np.array_equal(value.array(), data.array())


def test_a_case_survives_json():
    case = Case(stateful().program(), axes=("nan",))
    assert codec.loads("case", codec.dumps("case", id="a/b/c", case=case)) == {"id": "a/b/c", "case": case}


def test_a_later_version_is_refused():
    with pytest.raises(codec.FormatError, match="later torchtwin"):
        codec.loads("case", '{"format": "torchtwin-case", "version": 99}')
