from torchtwin.distributed._stalls import Need, Notice, diagnosis


def waiting(call, peer, state="blocked", pooled=False, **counts):
    return Notice(state, counts, call, Need(peer if pooled else (peer,), (call,), 1, pooled))


def test_a_ring_of_ranks_that_wait_for_each_other_is_stuck():
    others = {1: waiting("b", 2), 2: waiting("c", 0)}
    found = diagnosis(0, waiting("a", 1), others)
    assert found == "a on rank 0 can never finish: rank 1 waited in b; rank 2 waited in c"


def test_a_chain_that_ends_at_a_working_rank_is_not():
    assert diagnosis(0, waiting("a", 1), {1: waiting("b", 2), 2: waiting("c", 3)}) is None


def test_an_old_notice_whose_need_has_since_been_met_is_no_evidence():
    assert diagnosis(0, waiting("a", 1, b=1), {1: waiting("b", 0)}) is None


def test_a_rank_with_other_threads_may_go_on():
    assert diagnosis(0, waiting("a", 1), {1: waiting("b", 0, "waits")}) is None


def test_a_rank_that_ended_is_missed_only_for_what_it_left_undone():
    assert diagnosis(0, waiting("a", 1), {1: Notice("ended", {"a": 1})}) is None
    assert diagnosis(0, waiting("a", 1, "waits"), {1: Notice("ended", {})}).endswith("rank 1 ended without it")


def test_a_message_from_any_rank_may_come_while_one_is_left():
    own, ended = waiting("a", (1, 2), pooled=True), Notice("ended", {})
    assert diagnosis(0, own, {1: ended}) is None
    assert diagnosis(0, own, {1: ended, 2: Notice("died", {})}).endswith("rank 1 ended without it; rank 2 died")
