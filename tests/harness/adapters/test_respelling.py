import pytest

from torchtwin_cases import Builder, Data, Unmapped, Unsupported, torch
from torchtwin_cases.printing import Printer
from torchtwin_harness.adapters.paddle_spellings import SPELLINGS
from torchtwin_harness.adapters.respelling import respelled

F = torch.nn.functional


def spelt(call, x=(1.0, -1.0)):
    b = Builder()
    b.do(call(b.let("x", Data.of(x))))
    program = respelled(b.program(), SPELLINGS, lambda path: ("x", "axis") if path == "flip" else ())
    return Printer(None).block(program.steps)[-1].strip().replace("torch.nn.functional", "F")


@pytest.mark.parametrize(
    ("call", "source"),
    [
        (lambda x: F.avg_pool1d(x, 3, (), 1, True), "F.avg_pool1d(x, 3, None, 1, ceil_mode=True, exclusive=False)"),
        (lambda x: F.dropout(x, 0.1, False), "F.dropout(x, 0.1, training=False)"),
        (lambda x: x.norm(1, (0, 1)), "torch.linalg.vector_norm(x, 1, (0, 1), False)"),
        (lambda x: x.median(), "torch.compat.median(x)"),
        (lambda x: torch.polygamma(2, x), "torch.polygamma(x, 2)"),
        (lambda x: x.polygamma(2), "x.polygamma(2)"),
        (lambda x: torch.flip(input=x, dims=[0]), "torch.flip(x=x, axis=[0])"),
        (lambda x: torch.sum(input=x, dim=0), "torch.sum(input=x, dim=0)"),
        (lambda x: F.hinge_embedding_loss(x, x), "F.hinge_embedding_loss(x, x)"),
    ],
)
def test_a_call_gets_paddles_words_only_where_they_differ(call, source):
    assert spelt(call) == source


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.batch_norm(x, x, x, training=True),
        lambda x: F.embedding(x, x, padding_idx=0),
        lambda x: F.hinge_embedding_loss(x, x),
        lambda x: F.selu(x, True),
        lambda x: F.rrelu(x, unknown=1),
    ],
)
def test_a_call_with_another_meaning_is_not_mapped(call):
    with pytest.raises(Unmapped):
        spelt(call, x=[0.9])


def test_an_option_that_paddle_lacks_is_missing():
    with pytest.raises(Unsupported, match="dilation is missing"):
        spelt(lambda x: F.max_pool2d(x, 2, dilation=(1, 2)))


def test_the_method_of_a_list_is_left_alone():
    b = Builder()
    b.do(b.let("sizes", [2, 1]).sort())
    assert respelled(b.program(), SPELLINGS, lambda path: ()) == b.program()
