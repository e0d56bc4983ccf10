"""An op that raises after a write leaves Python's state as it does in eager code."""

import types

import pytest

import torchtwin as torch
from torchtwin.compiler import explain

BUSY = False
GOOD, BAD = torch.tensor([0]), torch.tensor([5])


def update(total, index):
    return total.add_(1).index_select(0, index)


def by_attribute(state, stack, total, index):
    state.busy = True
    update(total, index)
    state.busy = False


def by_container(state, stack, total, index):
    total.add_(1)
    state.stack.append(1)
    total.index_select(0, index)
    state.stack.pop()


def by_argument(state, stack, total, index):
    stack.append(1)
    update(total, index)
    stack.pop()


def by_global(state, stack, total, index):
    global BUSY
    BUSY = True
    update(total, index)
    BUSY = False


def by_grad_mode(state, stack, total, index):
    torch.set_grad_enabled(False)
    update(total, index)
    torch.set_grad_enabled(True)


def after_an_error(function):
    global BUSY
    BUSY, state, stack, total = False, types.SimpleNamespace(busy=False, stack=[]), [], torch.zeros(2)
    with torch.enable_grad():
        for _ in range(3):
            function(state, stack, total, GOOD)
        with pytest.raises((IndexError, RuntimeError)):
            function(state, stack, total, BAD)
        return vars(state), stack, BUSY, torch.is_grad_enabled(), total.tolist()


@pytest.mark.parametrize("function", [by_attribute, by_container, by_argument, by_global, by_grad_mode])
def test_a_change_that_was_to_be_undone_stays(function):
    assert after_an_error(torch.compile(function)) == after_an_error(function)


def test_a_change_that_is_undone_before_the_write_is_no_obstacle():
    def function(state, stack, total, index):
        state.busy = not getattr(state, "absent", False)
        step = total * 0 + 1
        state.busy = False
        with torch.set_grad_enabled(False):
            total.add_(step).index_select(0, index)

    compiled = torch.compile(function)
    assert after_an_error(compiled) == after_an_error(function)
    assert explain(compiled).graphs[0].replays == 3
