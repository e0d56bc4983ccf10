"""Prints what `torch.fx` makes of some programs. It is run on PyTorch and on torchtwin, and the texts must be equal."""

import collections
import copy
import io
import math
import operator
import pickle
import re
import sys

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.fx.passes.shape_prop import ShapeProp

Pair = collections.namedtuple("Pair", "first second")
fx.wrap("len")


@fx.wrap
def leaf(x):
    return x if x.sum() > 0 else -x


def show(module):
    # PyTorch prints some functions by private paths, and ours have the public ones.
    text = f"{module.graph}\n{module.code}\n{list(module.state_dict())}"
    text = re.sub(r"torch\._C\._(linalg|fft|special)\.\1_", r"torch.\1.", text)
    print(re.sub(r"torch\.(_C\._nn|nn\.functional|functional)\.", "torch.", text))


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))
        self.register_buffer("shift", torch.ones(4))
        self.plain = torch.ones(4)

    def forward(self, x):
        return x * self.weight + self.shift + self.plain + self.weight.shape[0] + self.shift.shape[0]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), Scale())
        self.someAct = nn.Tanh()
        self.named = nn.ModuleDict({"a-b": nn.LayerNorm(4)})

    def forward(self, input: torch.Tensor, gain: float = 2.0) -> torch.Tensor:
        x = self.named["a-b"](self.someAct(self.someAct(self.layers(input))))
        x += 1
        rows, columns = x.shape
        torch._assert(columns == 4, "four columns")
        x = F.dropout(F.gelu(F.relu(-x) + abs(x)), 0.1, self.training) * gain / math.sqrt(rows) + len(x)
        x = torch.cat([x, leaf(x)], dim=1)[..., ::2].to(torch.float64).float().T.contiguous().t()
        return F.linear(torch.ones(4) + x, torch.eye(4)).softmax(-1).clamp(max=float("inf"))


def operators(x):
    t = torch.ones(2)
    found = [t + x, t - x, t * x, t / x, t // x, t % x, t**x, t @ x, t & x, t | x, t == x, t < x, t.view(x, 1)]
    found += [1 + x, 2 // x, ~x, x << 1, x != 3, x.a.b(1), x(1), Pair(x, 2), {"key": (x,)}, t[x]]
    found += [torch.fft.fft(x), torch.linalg.inv(x), torch.split(x, 2), torch.einsum("ab->a", x), F.sigmoid(x)]
    found += [F.pad(x, (1, 1)), F.max_pool2d(x, 2), F.interpolate(x, scale_factor=2.0), F.conv2d(x, x, None, 1)]
    return [*found, torch.zeros((x, 2)), torch.ops.aten.add.Tensor(x, x), torch.numel(x), torch.special.erf(x)]


def starred(x, *rest, flag=False, **named):
    return x + rest[0] + named["y"]


def branching(x, flag, nothing, table):
    return x + table["x"] * table["y"] if flag else nothing


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error).__name__


torch.manual_seed(0)
net, x = Net().eval(), torch.randn(3, 4)
traced = fx.symbolic_trace(net)
show(traced)
print(type(traced).__name__, [list(node.meta.get("nn_module_stack", ())) for node in traced.graph.nodes])
show(fx.symbolic_trace(operators))
show(fx.symbolic_trace(starred))
show(fx.symbolic_trace(branching, {"flag": True, "nothing": None}))
nested = fx.symbolic_trace(branching, {"flag": True, "table": {"x": fx.PH, "y": 2}})
print(nested.code, nested(1, True, None, {"x": 3, "y": 2}), outcome(lambda: nested(1, False, None, {"x": 3, "y": 2})))

print("-- every function of F")
for name, count in (argument.split("=") for argument in sys.argv[2:]):
    tracer = fx.proxy.GraphAppendingTracer(fx.Graph())
    node = getattr(F, name)(*(fx.Proxy(tracer.graph.placeholder(f"p{i}"), tracer) for i in range(int(count)))).node
    print(node.name, node.args, sorted(node.kwargs.items()))

print("-- refusals")
for function in (
    lambda x: 1 if x else 0,
    lambda x: list(iter(x)),
    lambda x: int(x),
    lambda x: x + object(),
    lambda x: nn.ReLU()(x),
    lambda x: x + nn.Parameter(torch.ones(1)),
    lambda x: {x: 1},
):
    print(outcome(lambda function=function: fx.symbolic_trace(function)))
graph = fx.Graph()
wanted = "a_1 a a a_1 a_5 a_5 a b_7 b_2 b_7 b b fooBar torch x.y 1x __a__ sum"
print([graph.placeholder(name).name for name in wanted.split()])

print("-- copies")
stream = io.BytesIO()
torch.save(traced, stream)
loaded = torch.load(io.BytesIO(stream.getvalue()), weights_only=False)
for twin in (traced, copy.copy(traced), copy.deepcopy(traced), pickle.loads(pickle.dumps(traced)), loaded):
    shared = twin.get_parameter("layers.0.weight") is net.layers[0].weight
    print(torch.equal(twin(x), net(x)), shared, [node.name for node in twin.graph.nodes], twin.training)
with open(sys.argv[1], "wb") as file:
    pickle.dump(fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2), nn.GELU())), file)

print("-- edits")
edited = copy.deepcopy(traced)
for node in edited.graph.nodes:
    if node.target is F.relu:
        with edited.graph.inserting_after(node):
            new = edited.graph.call_function(torch.sigmoid, (node.args[0],))
        print(node.replace_all_uses_with(new), outcome(lambda node=node: edited.graph.erase_node(node.args[0])))
        edited.graph.erase_node(node)
    elif node.target == "named.a-b":
        node.replace_all_uses_with(node.args[0])
    elif node.target is operator.truediv:
        node.target = operator.mul
        node.update_arg(1, 3)
print(edited.graph.eliminate_dead_code(), edited.graph.eliminate_dead_code(), edited.add_submodule("a.b", nn.ReLU()))
edited.delete_all_unused_submodules()
edited.graph.lint()
edited.recompile()
show(edited)
first, second = list(edited.graph.nodes)[2:4]
second.append(first)
print(outcome(edited.graph.lint), outcome(lambda: second.kwargs.update(a=1)))


class Swap(fx.Transformer):
    def call_function(self, target, args, kwargs):
        return args[0].neg().exp() if target is F.gelu else super().call_function(target, args, kwargs)


print([node.name for node in Swap(traced).transform().graph.nodes])
print(torch.equal(fx.Interpreter(traced).run(x), net(x)), outcome(fx.Interpreter(traced).run))
ShapeProp(traced).propagate(x)
print([(node.meta.get("tensor_meta"), node.meta["type"].__name__) for node in traced.graph.nodes])

chain = fx.symbolic_trace(lambda a, b: torch.neg(torch.neg(a + b) + b).relu() + torch.neg(a + 1))
print(len(fx.replace_pattern(chain, lambda p, q: torch.neg(p + q), lambda p, q: -p - q)))
show(chain)
