# ops/neg/float32: result: got 0.0, expected -1.0
import numpy, torch
def run(torch):
    return torch.neg(torch.tensor(1.0)).tolist()
expected = run(torch)
import faulty as target
numpy.testing.assert_equal(run(target), expected)
