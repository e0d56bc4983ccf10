"""The expected points are PyTorch's."""

import pytest

import torchtwin as torch
from torchtwin.quasirandom import SobolEngine

pytest.importorskip("scipy")


def test_the_plain_sequence():
    assert SobolEngine(3).draw(4).tolist() == [[0, 0, 0], [0.5, 0.5, 0.5], [0.75, 0.25, 0.25], [0.25, 0.75, 0.75]]
    assert SobolEngine(21201).draw(9)[-1, -3:].tolist() == [0.9375, 0.6875, 0.3125]


def test_a_seed_gives_pytorchs_scrambling():
    engine = SobolEngine(2, scramble=True, seed=1)
    assert repr(engine) == "SobolEngine(dimension=2, scramble=True, seed=1)"
    assert engine.fast_forward(5).draw(2).tolist() == [
        [0.5520424246788025, 0.7464359998703003],
        [0.9876811504364014, 0.3840731978416443],
    ]
    assert engine.reset().draw(2, dtype=torch.float64).tolist() == [
        [0.26772546768188477, 0.36175453662872314],
        [0.8434399599209428, 0.9918082216754556],
    ]


def test_without_a_seed_the_default_generator_scrambles():
    torch.manual_seed(0)
    assert SobolEngine(2, scramble=True).draw().tolist() == [[0.47510719299316406, 0.592523992061615]]
    assert torch.rand(()).item() == pytest.approx(0.2063, abs=1e-4)


def test_draws_go_on_from_one_another():
    engine, out = SobolEngine(2), torch.zeros(1, dtype=torch.float64)
    engine.draw(2)
    assert engine.draw_base2(1, out=out) is out and out.tolist() == [[0.75, 0.25], [0.25, 0.75]]
    assert engine.draw(0).shape == (0, 2) and engine.num_generated == 4


@pytest.mark.parametrize(
    "call, error",
    [
        (lambda: SobolEngine(0), ValueError),
        (lambda: SobolEngine(21202), ValueError),
        (lambda: SobolEngine(2).fast_forward(3).draw_base2(2), ValueError),
        (lambda: SobolEngine(2).draw(-1), RuntimeError),
        (lambda: SobolEngine(2).draw(dtype=torch.float16), NotImplementedError),
    ],
)
def test_what_is_refused(call, error):
    with pytest.raises(error, match="SobolEngine"):
        call()
