import copy
import inspect
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import torchtwin as torch
import torchtwin.nn.functional as F
from torchtwin import fx, nn
from torchtwin.fx._calls import _NATIVE

PROGRAMS = str(Path(__file__).with_name("programs.py"))


def test_nodes_names_and_code_are_pytorchs_and_pickles_cross_both_ways(tmp_path):
    pytest.importorskip("torch")
    # PyTorch traces through a few of these, and its `l1_loss` loses the weight.
    uneven = ("upsample", "multi_head", "grouped_mm", "scaled_mm", "l1_loss")
    chosen = [name for name in F.__all__ if name not in _NATIVE and not name.startswith(uneven)]
    functions = {name: getattr(F, name) for name in chosen if isinstance(getattr(F, name), torch._C.Function)}
    names = [
        f"{name}={sum(p.default is p.empty for p in inspect.signature(function).parameters.values())}"
        for name, function in sorted(functions.items())
    ]
    texts = [
        subprocess.check_output([sys.executable, *launcher, PROGRAMS, tmp_path / file, *names], text=True)
        for launcher, file in (((), "theirs"), (("-m", "torchtwin"), "ours"))
    ]
    assert texts[1].splitlines() == texts[0].splitlines()
    read = "import pickle, sys, torch; print(f\"{pickle.load(open(sys.argv[1], 'rb'))(torch.ones(2)).sum():.4f}\")"
    results = [
        subprocess.check_output([sys.executable, *launcher, "-c", read, tmp_path / file])
        for launcher, file in (((), "ours"), (("-m", "torchtwin"), "theirs"))
    ]
    assert results[0] == results[1]


def test_a_power_of_a_negative_number_keeps_its_sign():
    assert fx.symbolic_trace(lambda x: (-2) ** x)(2) == 4


def test_a_write_in_place_is_no_dead_code():
    def write(x):
        x.add_(1)
        x * 2
        return x

    traced = fx.symbolic_trace(write)
    traced.graph.eliminate_dead_code()
    assert [node.name for node in traced.graph.nodes] == ["x", "add_", "output"]


def test_a_draw_stays_a_node_through_pickling():
    graph = fx.Graph()
    graph.output(graph.call_function(torch.rand, (3,)))
    loaded = pickle.loads(pickle.dumps(fx.GraphModule({}, graph)))
    assert not torch.equal(loaded(), loaded())


def test_a_long_graph_is_copied_and_pickled():
    traced = fx.symbolic_trace(lambda x: sum([x] * 1500))
    assert copy.deepcopy(traced)(1) == fx.GraphModule({}, pickle.loads(pickle.dumps(traced.graph)))(1) == 1500


def test_other_threads_and_later_calls_do_not_see_the_tracer():
    layer, seen = nn.Linear(2, 2), []

    def failing(x):
        thread = threading.Thread(target=lambda: seen.append(layer(torch.ones(2))))
        thread.start()
        thread.join()
        return x if x else None

    call = nn.Module.__call__
    with pytest.raises(fx.proxy.TraceError):
        fx.symbolic_trace(failing)
    assert nn.Module.__call__ is call and torch.equal(seen[0], layer(torch.ones(2)))


def test_a_function_of_the_library_can_be_the_root():
    traced = fx.symbolic_trace(torch.nn.functional.normalize)
    assert traced(torch.tensor([[0.0, 2.0]])).tolist() == [[0, 1]]
