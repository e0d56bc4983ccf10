import functools

import pytest

import torchtwin as torch
from torchtwin.utils._python_dispatch import TorchDispatchMode
from torchtwin.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

aten = torch.ops.aten


def selective(function, policy, x, **options):
    contexts = functools.partial(create_selective_checkpoint_contexts, policy, **options)
    return checkpoint(function, x, use_reentrant=False, context_fn=contexts)


def gradient(run):
    torch.manual_seed(0)
    x = torch.randn(4, 4, requires_grad=True)
    run(x).sum().backward()
    return x.grad


@pytest.mark.parametrize(("saved", "products"), [([], 4), ([aten.mm.default], 3)])
def test_a_saved_product_is_not_computed_again(saved, products):
    class Counting(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            self.count += func is aten.mm.default
            return func(*args, **kwargs or {})

    def block(x):
        return (x @ x).sin().exp()

    with Counting() as counting:
        found = gradient(lambda x: selective(block, saved, x))
    assert counting.count == products and found.equal(gradient(block))


@pytest.mark.parametrize("choice", list(CheckpointPolicy))
def test_no_policy_changes_a_layers_gradient(choice):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.3)
    found = gradient(lambda x: selective(layer, lambda *_, **__: choice, x).square())
    torch.testing.assert_close(found, gradient(lambda x: layer(x).square()))


def test_draws_after_a_saved_one_stay_the_same():
    def noisy(x):
        return x * torch.rand(4) * torch.randn(4)

    assert gradient(lambda x: selective(noisy, [aten.rand.default], x)).equal(gradient(noisy))


def test_a_saved_result_may_be_written_only_on_request():
    def block(x):
        return x.sin().relu_().exp()

    with pytest.raises(RuntimeError, match="modified in place"):
        gradient(lambda x: selective(block, [aten.sin.default], x))
    found = gradient(lambda x: selective(block, [aten.sin.default], x, allow_cache_entry_mutation=True))
    assert found.equal(gradient(block))


def test_saved_results_serve_one_backward_pass():
    total = selective(lambda x: x.sin().exp(), [aten.sin.default], torch.ones(1, requires_grad=True))
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="used up"):
        total.backward()


def test_a_list_must_name_overloads():
    with pytest.raises(ValueError, match="overloads"):
        create_selective_checkpoint_contexts([aten.mm])
