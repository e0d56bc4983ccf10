"""Every registered op, called with bad arguments, gives a result or a Python exception.

Hypothesis draws what the arguments of a call mostly share, and each of its examples calls every op once.
For a longer run: python tests/impl/test_hostile_calls.py CALLS_PER_OP [SEED] [REGEX]
"""

import collections
import contextlib
import mmap
import os
import re
import resource
import signal
import subprocess
import sys
import warnings

from hypothesis import HealthCheck, Phase, given, seed, settings, strategies

import torchtwin as torch
from torchtwin._ops.signatures import KINDS

DTYPES = [str(dtype) for dtype in torch._core.dtypes.ALL] + ["torch.bool"] * 3 + ["torch.float32", "torch.int64"] * 12
SIZES = [3, 2, 1, 0, 2, 3, 3, 5]
RANKS = [2, 1, 0, 1, 2, 3, 4, 5]
SMALL = ["0", "1", "1", "2", "2", "3", "-1", "-2", "4", "7"]
EXTREME = ["-9", "100", "2**40", "-2**40", "2**62", "2**63 - 1", "-2**63", "2**64"]
REALS = ["0.0", "0.5", "1.0", "-1.5", "2.0", "1e30", "-1e30", "1e-30", "nan", "inf", "-inf"]
WORDS = "mean sum none max floor trunc constant reflect circular nearest bilinear tanh same valid left L fro prod ij,jk"
JUNK = ["None", "'a'", "object()", "[]", "[[1]]", "{}", "1j", "True", "[None]", "torch.float32", "...", "slice(1)"]
LAYOUTS = [
    ".transpose(0, -1)",
    ".unsqueeze(-1)[..., 0]",
    ".expand(2, *{shape})",
    ".conj()",
    ".requires_grad_()",
    ".requires_grad_() * 1",
    ".to('meta')",
    ".to_sparse()",
]
# In seconds of CPU time. A call that was asked for 2**62 rounds may take long, but it must be interruptible.
INTERRUPTED_AFTER, ENDED_AFTER = 0.2, 10


def make(shape, dtype, low, high):
    values = torch.rand(shape, dtype=torch.float64) * (high - low) + low
    if dtype is torch.bool:  # borrowed memory may hold any byte but 0 for true
        return (values.byte() * 127).view(dtype)
    return values.to(dtype)


def shrunk(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor


class Call:
    """Draws one call as source text, so that a failure reads as a line to paste."""

    def __init__(self, rng, shape, dtype, wildness):
        self.rng = rng
        # Arguments that mostly agree get past an op's first checks.
        self.shape, self.dtype, self.wildness = shape, dtype, wildness

    def wild(self):
        return self.rng.random() < self.wildness

    def new_shape(self):
        return tuple(self.rng.choices(SIZES, k=self.rng.choice(RANKS)))

    def tensor(self, name=""):
        rng = self.rng
        if self.wild() and rng.random() < 0.3:
            return rng.choice(["shared", "shared[1:]", "shared.t()", "shared[0]", "shared[:1].expand(3, 3)"])
        shape = rng.choice([self.shape] * 3 + [self.new_shape(), self.shape[:1], self.shape[1:2], self.shape[::-1]])
        is_index = re.search("ind|target|offsets|lengths|pivots|sorter|repeats", name) and rng.random() < 0.8
        dtype = "torch.int64" if is_index else "torch.bool" if "mask" in name else self.dtype
        bounds = rng.choice(["-9, 99", "2**40, 2**62", "nan, nan", "-3, 0"]) if self.wild() else "0, 2.5"
        text = f"make({shape}, {rng.choice(DTYPES) if self.wild() else dtype}, {bounds})"
        if self.wild() and rng.random() < 0.15:
            return f"shrunk({text})"
        return f"({text}{rng.choice(LAYOUTS).format(shape=shape)})" if rng.random() < 0.3 else text

    def integer(self):
        return self.rng.choice(EXTREME if self.wild() else SMALL)

    def real(self):
        return self.rng.choice(REALS)

    def several(self, draw):
        return f"[{', '.join(draw() for _ in range(self.rng.choice([0, 1, 1, 2, 2, 3, 4])))}]"

    def value(self, kind, name):
        rng = self.rng
        if self.wild() and rng.random() < 0.2:
            return rng.choice(JUNK)
        options = {
            "Tensor": [lambda: self.tensor(name)],
            "Operand": [self.tensor, self.tensor, self.integer, self.real],
            "Number": [self.integer, self.real],
            "int": [self.integer],
            "float": [self.real],
            "bool": [lambda: rng.choice(["True", "False"])],
            "str": [lambda: repr(rng.choice(WORDS.split()))],
            "DType": [lambda: rng.choice(DTYPES)],
            "memory_format": [lambda: str(rng.choice(torch._core.layouts.MEMORY_FORMATS))],
            "Ints": [self.integer, lambda: self.several(self.integer)],
            "Floats": [lambda: self.several(self.real)],
            "Tensors": [lambda: self.several(self.tensor)],
        }
        return rng.choice(options.get(kind) or rng.choice([options["Tensor"], *options.values()]))()

    def text(self, key, function):
        _, forms, inplace, parameters, positional, *_ = self.rng.choice(function._overloads)
        arguments = (
            [] if parameters else [self.tensor(), *(self.value("Any", "") for _ in range(self.rng.randrange(4)))]
        )
        by_name = False
        for place, (name, (kind, optional), default) in enumerate(parameters):
            if default and self.rng.random() < 0.5:
                by_name = True
                continue
            value = "None" if optional and self.rng.random() < 0.3 else self.value(KINDS[kind], name)
            arguments.append(f"**{{{name!r}: {value}}}" if by_name or place >= positional else value)
        if forms & 16 and not inplace and not key.startswith("Tensor.") and self.rng.random() < 0.15:
            arguments.append(f"out={self.tensor()}")
        return f"ops[{key!r}]({', '.join(arguments)})"


def attempt(text):
    scope = {"torch": torch, "make": make, "shrunk": shrunk, "ops": OPS, "nan": torch.nan, "inf": torch.inf}
    with contextlib.suppress(Exception):
        result = eval(text, scope | {"shared": torch.ones(3, 3)})
        for tensor in result if isinstance(result, (tuple, list)) else [result]:
            if tensor.numel() < 100_000 and tensor.clone().requires_grad:
                tensor.backward(torch.ones_like(tensor), retain_graph=True)


OPS = {key: op for key, op in sorted(torch._C._registry().items()) if not key.endswith("from_file")}


def first_failure(calls, board):
    """Makes the calls in a child, which first leaves each one's place on the board. Gives that, and how it ended."""
    if (child := os.fork()) == 0:
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        # AddressSanitizer reserves far more address space than this, and has a cap of its own.
        if "asan" not in os.environ.get("LD_PRELOAD", ""):
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        for place, text in enumerate(calls):
            board[:] = place.to_bytes(len(board), "little")
            torch.manual_seed(0)
            signal.setitimer(signal.ITIMER_PROF, ENDED_AFTER)
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, INTERRUPTED_AFTER)
                attempt(text)
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status and (int.from_bytes(board[:], "little"), signal.Signals(-status).name if status < 0 else status)


def main(examples, number="0", pattern=""):
    import numpy.linalg  # noqa: F401  (loaded once, not in each child)
    import scipy.linalg  # noqa: F401

    board, counts = mmap.mmap(-1, 8), collections.Counter()
    keys = [key for key in OPS if re.search(pattern, key)]
    pick = strategies.sampled_from

    # Failures are printed and not raised, so that one run finds every kind.
    @seed(int(number))
    @settings(
        max_examples=int(examples),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        shape=pick(RANKS).flatmap(lambda rank: strategies.tuples(*[pick(SIZES)] * rank)),
        dtype=pick(DTYPES[::-1]),
        wildness=pick([0.03, 0.1, 0.3]),
        rng=strategies.randoms(use_true_random=True),
    )
    def call_every_op(shape, dtype, wildness, rng):
        rng.seed(f"{rng.random()} {counts['calls']}")  # Hypothesis repeats draws on purpose
        calls = [Call(rng, shape, dtype, wildness).text(key, OPS[key]) for key in keys]
        counts["calls"] += len(calls)
        while failure := first_failure(calls, board):
            print(f"{failure[1]}: {calls[failure[0]]}", flush=True)
            counts["failures"] += 1
            del calls[: failure[0] + 1]

    call_every_op()
    print(f"{counts['calls']:,} calls of {len(keys)} ops, {counts['failures']} failures")
    return bool(counts["failures"])


def test_no_call_ends_the_process_or_hangs():
    finished = subprocess.run([sys.executable, __file__, "20"], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr[-2000:]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
