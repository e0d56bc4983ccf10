import numpy
import pytest
import torch as pytorch

from torchtwin_cases import Adapter, Data, probe
from torchtwin_cases.builder import lift
from torchtwin_cases.printing import Printer
from torchtwin_cases.runtime.probes import upstream


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize(("seed", "dtype"), [(3, "complex64"), (100, "float32"), (231, "float64")])
def test_a_script_draws_the_upstream_gradient_of_its_case(seed, dtype):
    like = Data.of(numpy.zeros((2, 3)), dtype)
    source = Printer(lambda label, source: []).expression(lift(probe("upstream", like, seed)))
    adapter = Adapter(pytorch)
    assert eval(source, {"torch": pytorch, "numpy": numpy}).equal(upstream(adapter, adapter.make(like), seed))
