"""Generators and their streams. The expected values are PyTorch's, from the same seeds."""

import copy
import pickle
import threading

import numpy
import pytest

import torchtwin as torch


def seeded(seed=1):
    return torch.Generator().manual_seed(seed)


def test_words_are_those_of_the_mersenne_twister_across_blocks():
    words = numpy.random.RandomState(7).randint(0, 2**32, 2001, dtype=numpy.uint32).tolist()
    generator = seeded(7)
    assert torch.rand(1, generator=generator).item() == words[0] % 2**24 / 2**24
    # After one word, a double's two straddle the end of each block.
    doubles = [(high << 32 | low) % 2**53 / 2**53 for high, low in zip(words[1::2], words[2::2])]
    same_place = generator.clone_state()
    assert torch.rand(1000, dtype=torch.float64, generator=generator).tolist() == doubles
    assert torch.empty(1000).bernoulli_(0.3, generator=same_place).tolist() == [u < 0.3 for u in doubles]


def test_seeding_restarts_the_default_stream():
    assert torch.manual_seed(11) is torch.default_generator
    first = torch.randn(20).tolist()
    torch.manual_seed(11)
    assert torch.randn(20).tolist() == first
    assert torch.initial_seed() == 11
    assert torch.seed() == torch.initial_seed() != 11


def test_a_negative_seed_wraps_and_a_wider_one_is_refused():
    assert seeded(-1).initial_seed() == 2**64 - 1
    with pytest.raises(ValueError, match="seed must be from"):
        seeded(2**64)
    with pytest.raises(RuntimeError, match="got float"):
        seeded(1.5)


def test_a_state_holds_the_spare_normal():
    generator = seeded()
    torch.randn(1, generator=generator)
    restored = torch.Generator().set_state(generator.get_state())
    assert torch.randn(2, generator=restored).tolist() == pytest.approx([0.26692411, 0.06167726])


def test_a_state_has_pytorchs_layout():
    generator = seeded(5)
    assert bytes(generator.get_state().tolist()[:32]).hex(" ", 8).split() == [
        "0500000000000000", "0100000001000000", "0000000000000000", "0500000000000000",
    ]  # fmt: skip
    torch.rand(3, generator=generator)
    assert bytes(generator.get_state().tolist()[8:24]).hex() == "6e020000010000000300000000000000"


@pytest.mark.parametrize(
    ("state", "error"),
    [
        (torch.zeros(5056, dtype=torch.uint8), RuntimeError),
        (torch.zeros(3, dtype=torch.uint8), RuntimeError),
        (torch.zeros(5056), TypeError),
        (3, TypeError),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(state, error):
    generator = seeded()
    with pytest.raises(error, match="set_state"):
        generator.set_state(state)
    assert generator.get_state().tolist() == seeded().get_state().tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda generator: pickle.loads(pickle.dumps(generator))])
def test_a_copy_goes_on_from_the_same_place(duplicate):
    generator = seeded(3)
    torch.rand(5, generator=generator)
    twin = duplicate(generator)
    assert twin.initial_seed() == 3
    assert torch.rand(5, generator=twin).tolist() == torch.rand(5, generator=generator).tolist()


def test_fork_rng_undoes_draws_even_after_an_error():
    torch.manual_seed(2)
    before = torch.get_rng_state().tolist()
    with pytest.raises(KeyError), torch.random.fork_rng():
        torch.manual_seed(9)
        raise KeyError
    assert torch.get_rng_state().tolist() == before
    with torch.random.fork_rng(enabled=False):
        torch.rand(1)
    assert torch.get_rng_state().tolist() != before


def test_generators_are_independent_across_threads():
    def draw(seed):
        generator = seeded(seed)
        return [torch.randn(70_000, generator=generator)[-1].item() for _ in range(10)]

    before, found = torch.get_rng_state().tolist(), {}
    threads = [threading.Thread(target=lambda seed=seed: found.update({seed: draw(seed)})) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {seed: draw(seed) for seed in range(4)}
    assert torch.get_rng_state().tolist() == before


def test_meta_tensors_draw_nothing():
    before = torch.get_rng_state().tolist()
    assert torch.randn(30, device="meta").uniform_().is_meta
    assert torch.nn.functional.dropout(torch.ones(3, device="meta")).is_meta
    assert torch.get_rng_state().tolist() == before


def test_only_the_cpu_has_generators():
    assert torch.Generator("cpu").device == torch.device("cpu")
    with pytest.raises(RuntimeError, match="CPU"):
        torch.Generator("meta")
    with pytest.raises(TypeError, match="generator must be"):
        torch.rand(2, generator=3)
