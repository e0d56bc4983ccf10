import numpy as np
import pytest

import torchtwin as torch


@pytest.fixture
def on_any_threads():
    """Runs a function that gives tensors on 1 and 3 threads, and returns its arrays if they are identical."""

    def run(function):
        before = torch.get_num_threads()
        try:
            runs = []
            for count in (1, 3):
                torch.set_num_threads(count)
                runs.append([tensor.detach().numpy() for tensor in function()])
        finally:
            torch.set_num_threads(before)
        for alone, shared in zip(*runs):
            np.testing.assert_array_equal(alone, shared)
        return runs[0]

    return run


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape, dtype=np.float32: torch.from_numpy(random.standard_normal(shape).astype(dtype))
