import pickle
import re
from contextlib import closing

import pytest

from torchtwin_harness.commands.faults import hunt
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.planted import catalogue
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec

COUNTS = "dict(__import__('torchtwin_harness.adapters.rehearsal', fromlist=['']).counts)"


@pytest.fixture(scope="module")
def checker():
    select = "^(programs/layers|ops/nn.functional.leaky_relu/float32|modules/nn.LeakyReLU/float32)"
    settings = Settings(TargetSpec("torchtwin-compiled"), select=select, depth="quick", shrink_time=0)
    with closing(Checker(settings)) as checker:
        yield checker


@pytest.mark.parametrize("id", ["programs/layers/images", "programs/layers/rows", "modules/nn.LeakyReLU/float32"])
def test_calls_are_replayed_and_agree_with_pytorch(checker, id):
    checker.target.prepare("builtins:int", script_import="")
    with checker.source.open(id) as cases:
        assert {trial.verdict.status for trial in checker.sides.run(cases)} == {"pass"}
    counts = pickle.loads(checker.target.call("builtins:eval", COUNTS, {}))
    assert counts["replayed"] > 0.8 * counts["rehearsed"] > 0, counts


@pytest.mark.parametrize(
    "name", ["float_argument_is_not_guarded", "float_attribute_is_not_guarded", "fused_norm_has_the_default_eps"]
)
def test_a_fault_of_the_compiler_is_found_with_a_script_that_fails_only_while_it_is_there(checker, name):
    finding = hunt(catalogue()[name], checker)
    assert finding.confirmed
    if "guarded" in name:
        checker.target.prepare("builtins:int", script_import="")
        checker.target.call("builtins:exec", re.sub(r"from torchtwin_harness.planted .*", "", finding.script), {})
        checker.target.refresh()
        with pytest.raises(CannotRun) as failure:
            checker.target.call("builtins:exec", finding.script, {})
        assert "AssertionError" in str(failure.value.__cause__)
