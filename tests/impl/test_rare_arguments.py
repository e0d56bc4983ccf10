"""Rare ways to call common things. Each expected value is PyTorch's."""

import io
import math
import os
import pickle

import numpy as np
import pytest

import torchtwin as torch
from torchtwin.nn import functional as F


def test_a_storage_is_read_as_its_dtype_or_the_one_asked_for():
    source = torch.tensor([1.5, -2.0])
    copy = torch.tensor(source.untyped_storage(), dtype=torch.float32)
    assert copy.tolist() == torch.tensor(source.storage()).tolist() == [1.5, -2]
    assert copy.data_ptr() != source.data_ptr()
    assert torch.tensor(torch.tensor([7]).untyped_storage()).tolist() == [7]


def test_integers_past_64_bits_become_floats_or_are_refused():
    assert torch.tensor([10**25, -(10**25)], dtype=torch.float64).tolist() == [1e25, -1e25]
    assert torch.tensor([0.5, 2**70]).tolist() == [0.5, 2**70]
    with pytest.raises(ValueError, match="does not fit"):
        torch.tensor([10**25])


def test_nans_do_not_part_the_equal_values_of_a_mode():
    assert torch.tensor([2, math.nan, 1, math.nan, 2, math.nan] * 9).mode().values == 2


def test_a_hook_on_var_mean_governs_both_results():
    x = torch.tensor([1.0, 4.0], requires_grad=True)
    spread, mean = torch.var_mean(x)
    mean.grad_fn.register_prehook(lambda grads: tuple(grad * 2 for grad in grads))
    (spread + mean).backward()
    assert x.grad.tolist() == [-5, 7]


def test_older_orders_of_arguments_work_with_a_warning():
    with pytest.warns(UserWarning, match="deprecated"):
        assert torch.add(torch.tensor(1), 2, 3) == 7
    with pytest.warns(UserWarning, match="deprecated"):
        assert F.embedding_bag(torch.eye(2), torch.tensor([[0, 1]])).tolist() == [[0.5, 0.5]]


def test_narrow_starts_at_a_tensor_only_if_that_has_no_dimensions():
    assert torch.arange(4).narrow(0, torch.tensor(1), 2).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="one integer"):
        torch.arange(4).narrow(0, torch.tensor([1]), 2)


def test_dim_order_refuses_an_ambiguous_tensor_on_request():
    assert torch.zeros(2, 3).t().dim_order(ambiguity_check=True) == (1, 0)
    for check in (True, [torch.contiguous_format, torch.channels_last]):
        with pytest.raises(RuntimeError, match="several orders"):
            torch.zeros(2, 1, 3, 3).dim_order(ambiguity_check=check)


def test_pooling_keeps_channels_last():
    images = torch.ones(2, 3, 8, 8).to(memory_format=torch.channels_last)
    assert F.adaptive_avg_pool2d(images, 1).stride() == (3, 1, 3, 3)
    assert F.max_pool3d(torch.ones(4, 4, 4, 3).permute(3, 0, 1, 2), 2).stride() == (1, 12, 6, 3)


def test_inference_mode_takes_its_function_by_keyword():
    assert torch.inference_mode(mode=torch.neg)(torch.ones(1)).is_inference()


def test_a_buffer_is_assigned_through_an_override_without_the_flag():
    class Older(torch.nn.Module):
        def register_buffer(self, name, tensor):
            super().register_buffer(name, tensor + 1)

    layer = Older()
    layer.register_buffer("count", torch.zeros(()))
    layer.count = torch.ones(())
    assert layer.count == 2


def test_a_differentiable_nadam_step_depends_on_its_momentum_product():
    def stepped(product):
        weight = torch.ones(1, dtype=torch.float64, requires_grad=True) * 1
        weight.retain_grad()
        weight.grad = torch.ones_like(weight)
        optimizer = torch.optim.NAdam([weight], lr=0.5, differentiable=True)
        averages = {"exp_avg": weight.grad / 2, "exp_avg_sq": weight.grad * 1}
        optimizer.state[weight].update(averages, step=torch.tensor(2.0), mu_product=product * 1)
        optimizer.step()
        return weight

    assert torch.autograd.gradcheck(stepped, torch.tensor(0.7, dtype=torch.float64, requires_grad=True))


def test_compile_refuses_a_backend_that_pytorch_lacks():
    assert torch.compile(abs, backend="aot_eager") is abs
    with pytest.raises(RuntimeError, match="'nonsense' is none of"):
        torch.compile(abs, backend="nonsense")


def test_no_function_of_os_can_be_allowed_in_a_checkpoint():
    torch.save(os.getpid, stream := io.BytesIO())
    with torch.serialization.safe_globals([os.getpid]), pytest.raises(pickle.UnpicklingError, match="nothing of"):
        torch.load(io.BytesIO(stream.getvalue()))


def test_a_numpy_integer_is_a_storages_size():
    assert len(torch.FloatStorage(np.int64(5))) == len(torch.UntypedStorage(np.int64(5))) == 5


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        (torch.int16, lambda x: torch.addmm(x, x, x, alpha=70_000)),
        (torch.int8, lambda x: torch.baddbmm(x[None], x[None], x[None], beta=200)),
        (torch.float16, lambda x: torch.addmv(x[0], x, x[0], alpha=1e6)),
        (torch.float16, lambda x: torch.addr(x, x[0], x[0], alpha=1e6)),
        (torch.float16, lambda x: torch.threshold(x, 0, 1e6)),
        (torch.float16, lambda x: torch.logit(x, 1e6)),
    ],
)
def test_a_number_that_the_dtype_cannot_hold_is_refused(dtype, call):
    with pytest.raises(RuntimeError, match="does not fit"):
        call(torch.ones(2, 2, dtype=dtype))


def test_asarray_copies_an_array_without_dimensions():
    array = pytest.importorskip("numpy").array(0.75)
    tensor = torch.asarray(array)
    array.fill(1)
    assert tensor.item() == 0.75


def _attend(**changed):
    x, square = torch.ones(3, 1, 2), torch.ones(2, 2)
    given = {"bias_k": None, "bias_v": None, "out_proj_weight": square, "out_proj_bias": None, "dropout_p": 0} | changed
    return F.multi_head_attention_forward(x, x, x, 2, 1, torch.ones(6, 2), None, add_zero_attn=False, **given)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda: torch.norm(torch.ones(2, 2, 2), "nuc")),
        (RuntimeError, lambda: F.scaled_dot_product_attention(*torch.ones(3, 1, 1, 2, 2), dropout_p=-0.1)),
        (RuntimeError, lambda: _attend(bias_k=torch.ones(()), bias_v=torch.ones(2))),
        (RuntimeError, lambda: _attend(out_proj_weight=torch.ones(2), out_proj_bias=torch.ones(2))),
        (ValueError, lambda: F.group_norm(torch.ones(1, 3), 2)),
        (ValueError, lambda: F.max_unpool1d(torch.ones(1, 1, 2), torch.zeros(1, 1, 2, dtype=torch.int64), -1)),
        (RuntimeError, lambda: torch.asarray(np.float64(1), copy=False)),
        (ValueError, lambda: torch.amp.GradScaler("cpu").scale(1.0)),
        (RuntimeError, lambda: torch.fx.symbolic_trace(lambda x, y: x + y, (torch.fx.PH,))),
        (RuntimeError, lambda: torch.utils.flop_counter.register_flop_formula(torch.ops.aten.mm)(max)),
        (ValueError, lambda: torch.utils.flop_counter.register_flop_formula(1)(max)),
    ],
)
def test_an_argument_just_past_what_makes_sense_is_refused(error, call):
    with pytest.raises(error):
        call()


def test_a_quantized_tensor_is_rectified_in_place():
    levels = torch.quantize_per_tensor(torch.tensor([-1.0, 1.0]), 0.5, 10, torch.quint8)
    assert levels.relu_() is levels and levels.int_repr().tolist() == [10, 12]


def test_attention_that_returns_its_weights_takes_a_negative_dropout_for_none():
    assert _attend(dropout_p=-0.5)[0].tolist() == [[[4, 4]]] * 3
