"""The rarer members of quantized tensors, layers and observers, and what they refuse."""

from __future__ import annotations

from ... import Data, host, torch
from ..api.tours import Tour, Tours
from ..modules.sample import load_weights

nn, tools, dynamic = torch.nn, torch.ao.quantization, torch.ao.nn.quantized.dynamic


def tensors(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((3, 4)))
    scales, zeros = b.let("scales", torch.tensor([0.125, 0.25, 0.5])), b.let("zeros", torch.tensor([0, 3, 9]))
    q, by_channel = (
        b.let("q", torch.quantize_per_tensor(x - 2, 0.125, 30, torch.quint8)),
        torch.quantize_per_channel(x, scales, zeros, 0, torch.qint8),
    )
    t.each(torch.quantize_per_tensor(x, scales[1], zeros[1], torch.qint8).int_repr(), q.clone().relu_().int_repr())
    t.each(
        torch.dequantize(torch.quantize_per_tensor([x, x + 1], scales[:2], zeros[:2], torch.quint8)),
        torch.dequantize(q.split(2)),
    )
    t.each(torch.testing.assert_close(q, q.clone()), torch.equal(q, by_channel))
    t.refuses(
        torch.sin(q),
        q.to(torch.float64),
        torch.cat([by_channel] * 2),
        torch._make_per_tensor_quantized_tensor(x, 1.0, 0),
    )
    fake, per_channel = torch.fake_quantize_per_tensor_affine, torch.fake_quantize_per_channel_affine
    t.refuses(
        fake(x.long(), 0.5, 0, 0, 9),
        fake(x, 0.5, 10, 0, 9),
        per_channel(x, scales.double(), zeros.int(), 0, 0, 9),
        per_channel(x, scales, zeros, 0, 0, 9),
    )
    t.refuses(torch.quantize_per_tensor_dynamic(x, torch.qint32, False), torch.ops.quantized.linear_prepack(q))


def layers(t: Tour) -> None:
    b, x = t.b, t.b.let("x", t.dense((3, 4)))
    parts = {
        "linear": nn.Linear(4, 2),
        "lstm": nn.LSTM(4, 2),
        "cell": nn.GRUCell(4, 2),
        "bags": nn.EmbeddingBag(5, 4, mode="sum", include_last_offset=True),
    }
    load_weights(b, model := b.let("model", nn.ModuleDict(parts)), t.rng, "float32")
    recipes = dict.fromkeys(parts, tools.default_dynamic_qconfig) | {"bags": tools.float_qparams_weight_only_qconfig}
    made = b.let("made", tools.quantize_dynamic(model, recipes))
    places, offsets = Data.of(t.rng.integers(5, size=4)), torch.tensor([0, 1, 4])
    t.each(made.bags(places, offsets), made.bags(places, offsets, x[0]), made.linear.bias().detach())
    t.each(made.lstm.get_bias()["bias_hh_l0"].detach(), made.cell.get_bias()["bias_ih"].detach())
    t.each(made.cell.get_weight()["weight_ih"].int_repr())
    with t.stop():
        b.do(made.linear.set_weight_bias(torch.quantize_per_tensor(x[:2], 0.125, 0, torch.qint8), x[2, :2]))
        t.see(made.linear(x))
    with t.stop():
        twin = b.let("twin", dynamic.GRUCell(4, 2))
        b.do(twin.set_weight_bias({"weight": made.cell.get_weight(), "bias": made.cell.get_bias()}))
        t.see(twin(x))
    with t.stop():
        twin = b.let("twin", dynamic.LSTM(4, 2))
        b.do(twin.set_weight_bias(made.lstm.get_weight() | made.lstm.get_bias()))
        t.see(twin(x[None])[0])
    t.refuses(
        made.lstm(x),
        made.cell(x, x),
        dynamic.Linear.from_float(model.linear),
        dynamic.RNNCell(4, 2, nonlinearity="any")(x),
    )


def observers(t: Tour) -> None:
    b, x, kind = t.b, t.b.let("x", t.dense((3, 4))), tools.PerChannelMinMaxObserver
    t.each(
        tools.MinMaxObserver().calculate_qparams(),
        host.repr(tools.MinMaxObserver()),
        tools.PlaceholderObserver()(x),
        host.repr(tools.PlaceholderObserver()),
    )
    with t.stop():
        first, second = (
            b.let(name, kind.with_args(ch_axis=1).with_args(dtype=torch.qint8)()) for name in ("first", "second")
        )
        b.do([first(x), second.load_state_dict(first.state_dict())])
        t.see(second.calculate_qparams())
    t.refuses(tools.MinMaxObserver(quant_min=1, quant_max=9), tools.MinMaxObserver(qscheme=torch.per_channel_affine))


TOURS: Tours = {
    "Tensor/tour": tensors,
    "quantize_dynamic/tour": layers,
    "ao.quantization.MinMaxObserver/tour": observers,
}
