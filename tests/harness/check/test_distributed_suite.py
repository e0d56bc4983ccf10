from contextlib import closing

import pytest

from torchtwin_harness.commands.faults import hunt
from torchtwin_harness.planted import catalogue
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec


def checking(target):
    return closing(Checker(Settings(TargetSpec(target), select="^distributed/", depth="quick", shrink_time=0)))


def test_torchtwin_does_on_each_rank_what_gloo_does():
    with checking("torchtwin") as checker:
        results = [checker.check(id).result for id in checker.ids]
    assert len(results) == 15
    assert [(result.id, result.message) for result in results if set(result.counts) != {"pass"}] == []


@pytest.mark.parametrize(("name", "rank"), [("broadcast_misses_the_last_rank", 1), ("messages_lose_their_tags", 0)])
def test_a_fault_is_found_on_the_rank_that_shows_it(name, rank):
    with checking("torch") as checker:
        assert hunt(catalogue()[name], checker).message.startswith(f"rank {rank}: ")
