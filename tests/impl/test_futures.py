import threading

import pytest

from torchtwin.futures import Future, collect_all, wait_all


def test_a_result_from_another_thread_passes_down_a_chain():
    first = Future()
    last = first.then(lambda done: done.wait() + 1).then(lambda done: done.wait() * 2)
    assert not last.done()
    threading.Thread(target=first.set_result, args=(3,)).start()
    assert wait_all([first, last]) == [3, 8]
    with pytest.raises(RuntimeError, match="only once"):
        first.set_result(4)


def test_errors_reach_those_who_wait():
    first = Future()
    following = first.then(lambda done: done.wait())
    first.set_exception(KeyError("lost"))
    with pytest.raises(KeyError):
        first.wait()
    with pytest.raises(RuntimeError, match="KeyError"):
        following.wait()


def test_a_collection_is_done_with_its_last_member():
    members = [Future(), Future()]
    both = collect_all(members)
    members[1].set_result(None)
    assert not both.done()
    members[0].set_result(None)
    assert both.value() == members and collect_all([]).value() == []
