"""What this machine can do at best, measured without either library."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

# Independent multiply-adds, enough to hide their latency and few enough to stay in registers.
_BURN = """
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
typedef float vector __attribute__((vector_size(4 * LANES)));
#if defined(BFLOAT16) && defined(__AVX512BF16__)
#include <immintrin.h>
#define TERMS 2
#define STEP(sum) _mm512_dpbf16_ps(sum, (__m512bh)factor, (__m512bh)term)
#else
#define TERMS 1
#define STEP(sum) (sum * factor + term)
#endif
#if defined(__aarch64__) || TERMS == 2
#define CHAINS 24
#else
#define CHAINS 12
#endif
volatile float sink;

double burn(long turns) {
  vector sums[CHAINS], factor = (vector){0} + 0.5f + sink * 0, term = factor + 1;
  for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
  for (long turn = 0; turn < turns; turn++) {
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) sums[i] = STEP(sums[i]);
  }
  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
  for (int lane = 0; lane < LANES; lane++) sink = sums[0][lane];
  return 2.0 * TERMS * LANES * CHAINS * turns;
}
"""


def peak_flops(threads: int, bfloat16: bool = False) -> float | None:
    """Operations a second in a loop of nothing but multiply-adds, or None without a C compiler.

    They are in float32, or with `bfloat16` in AVX-512's dot products of pairs if the CPU has those.
    """
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "burn.so"))
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-xc", "-", "-o", library]
        if bfloat16:
            flags.append("-DBFLOAT16")
        try:
            subprocess.run([os.environ.get("CC", "cc"), *flags], input=_BURN.encode(), check=True, capture_output=True)
            burn = ctypes.CDLL(library).burn
        except (OSError, subprocess.CalledProcessError):
            return None
        burn.argtypes, burn.restype = [ctypes.c_long], ctypes.c_double
        return _best_rate([partial(burn, 10_000_000)] * threads)


def bandwidth(threads: int) -> float:
    """Bytes a second that `a += b` reads and writes, on arrays too large for any cache."""

    def add(a: np.ndarray, b: np.ndarray) -> float:
        a += b
        return 3 * a.nbytes

    return _best_rate([partial(add, *np.ones((2, (64 << 20) // threads), np.float32)) for _ in range(threads)])


def _best_rate(jobs: Sequence[Callable[[], float]]) -> float:
    """Run the jobs at once, a few times. Each returns how much it did."""
    rates = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        for _ in range(7):
            began = time.perf_counter()
            done = sum(pool.map(lambda job: job(), jobs))
            rates.append(done / (time.perf_counter() - began))
    return max(rates)
