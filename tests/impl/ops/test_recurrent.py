import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.autograd import gradcheck, gradgradcheck
from torchtwin.nn.utils import rnn

KINDS = [(nn.RNN, nn.RNNCell), (nn.GRU, nn.GRUCell), (nn.LSTM, nn.LSTMCell)]


@pytest.mark.parametrize(("layer_class", "cell_class"), KINDS)
@pytest.mark.parametrize(("steps", "batch", "width"), [(2, 1, 3), (9, 33, 70)])
def test_the_fused_layer_agrees_with_its_cell(layer_class, cell_class, steps, batch, width):
    layer, cell = layer_class(5, width).double(), cell_class(5, width).double()
    cell.load_state_dict({name.removesuffix("_l0"): value for name, value in layer.state_dict().items()})
    x, seed = torch.randn(steps, batch, 5).double(), torch.randn(steps, batch, width).double()
    state, outputs = None, []
    for row in x:
        state = cell(row, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    fused, stepwise = layer(x)[0], torch.stack(outputs)
    assert torch.allclose(fused, stepwise)
    torch.autograd.backward([fused, stepwise], [seed, seed])
    assert all(torch.allclose(a.grad, b.grad) for a, b in zip(layer.parameters(), cell.parameters()))


@pytest.mark.parametrize("layer_class", [nn.RNN, nn.GRU, nn.LSTM])
def test_packed_bidirectional_derivatives(layer_class):
    layer = layer_class(2, 2, bidirectional=True).double()

    def run(x, h):
        output, final = layer(rnn.pack_padded_sequence(x, [3, 1]), (h, h) if layer_class is nn.LSTM else h)
        return output.data, final[1] if layer_class is nn.LSTM else final

    inputs = [torch.randn(n, 2, 2, dtype=torch.float64, requires_grad=True) for n in (3, 2)]
    assert gradcheck(run, inputs) and gradgradcheck(run, inputs)


def test_growing_batch_sizes_are_refused():
    packed = rnn.PackedSequence(torch.ones(3, 2), torch.tensor([1, 2]))
    with pytest.raises(RuntimeError, match="must not grow"):
        nn.GRU(2, 2)(packed)
