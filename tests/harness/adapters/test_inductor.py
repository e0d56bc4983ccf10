import subprocess
import sys

# Real compiles take minutes, so the back end is replaced by one that shows what reached it.
PROBE = """
import torch
from torchtwin_cases import Builder, Data, run, torch as symbolic
from torchtwin_harness.adapters.inductor import Inductor

graphs = []
def backend(graph, inputs, **options):
    graphs.append(graph.code)
    return graph.forward
torch.compiler.set_stance(force_backend=backend)

b = Builder()
x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
b.do((symbolic.expm1(x) * 0 + x).sum().backward())
b.do(symbolic.optim.SGD([x], lr=0.5).step())
b.observe("x", x)
adapter = Inductor()
graphs.clear()
outcome = run(b.program(), adapter)
assert outcome.end == "done", outcome.error
assert outcome.observations[0].value.array().tolist() == [0.5, 1.5]
assert len(graphs) == 5, graphs
for word, code in zip(("expm1", "mul", "add", "sum", "add_"), graphs):
    assert word in code, (word, code)

def compiled_by(*values):
    b = Builder()
    b.observe("result", b.let("result", symbolic.sin(b.let("x", Data.of(values)))))
    graphs.clear()
    assert run(b.program(), adapter).end == "done"
    return len(graphs), b.program()

assert [compiled_by(*values)[0] for values in ([1.0, 2.0], [3.0, 4.0], [1.0, 2.0, 3.0])] == [1, 0, 1]
assert "SymInt" not in graphs[0], graphs
native = adapter.native_script(compiled_by(0.5)[1])
graphs.clear()
exec(native, {})
assert len(graphs) == 1 and "sin" in graphs[0] and "torchtwin" not in native, graphs

b = Builder()
x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
optimizer = b.let("optimizer", symbolic.optim.SGD([x], lr=0.5))
b.assign(x.grad, symbolic.cos(Data.of([0.0, 0.0])))
b.observe("loss", optimizer.step(b.function("closure", (), lambda: x.tanh().sum())))
graphs.clear()
assert run(b.program(), adapter).end == "done"
assert len(graphs) == 1 and "add_" in graphs[0], graphs

b = Builder()
t1 = b.let("t1", b.let("x", Data.of([0.0, 0.0], requires_grad=True)).exp() + Data.of([1.0, 2.0]))
b.do(t1[0].mul_(2))
b.observe("t2", t2 := b.let("t2", symbolic.sum(t1)))
b.do(t2.backward())
graphs.clear()
outcome = run(b.program(), adapter)
assert [(seen.value.array().item(), seen.step) for seen in outcome.observations] == [(7.0, 4)], outcome
assert len(graphs) == 1 and all(word in graphs[0] for word in ("exp", "mul_", "sum")), graphs
graphs.clear()
exec(adapter.native_script(b.program()), {})
assert len(graphs) == 1 and "exp" in graphs[0] and "sum" in graphs[0], graphs

def broken(graph, inputs, **options):
    raise KeyError("no lowering")
native = adapter.native_script(b.program())
assert "fullgraph=True" in native
try:
    with torch.compiler.set_stance(force_backend=broken):
        exec(native, {})
    raise AssertionError("the script swallowed the compiler's error")
except torch._dynamo.exc.BackendCompilerFailed:
    pass

graphs.clear()
scope = {"torch": torch}
exec(adapter.script_import, scope)
assert scope["target"].tensor([0.0]).cos().tolist() == [1.0]
assert len(graphs) == 1 and "cos" in graphs[0], graphs
"""


def test_each_op_each_graph_and_the_optimizers_step_is_compiled_in_the_adapter_and_in_its_scripts():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
