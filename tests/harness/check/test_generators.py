"""Each generator finds a shipped fault that it alone meets."""

from contextlib import closing

import pytest

from torchtwin_harness.commands.faults import hunt
from torchtwin_harness.planted import Fault, catalogue
from torchtwin_harness.run.checker import Checker
from torchtwin_harness.settings import Settings
from torchtwin_harness.workers.targets import TargetSpec

FOUND_BY = {
    "second_reduction_of_permuted_floats_is_wrong_along_their_contiguous_dimension": (
        "ops/sum/float32",
        "permuted",
    ),
    "norm_of_half_a_million_floats_comes_out_at_about_half": ("ops/norm/float32", "vast"),
    "product_of_floats_is_zero_from_512_rows_of_512": ("ops/mm/float32", "vast"),
    "linear_past_128_features_is_zero_in_float16_and_nan_in_bfloat16": ("ops/nn.functional.linear/bf", "network"),
    "grid_sample_of_a_volume_takes_a_nan_coordinate_for_minus_one": ("ops/grid_sampler_3d/float32", "other_operand"),
    "hstack_and_vstack_crash_on_a_result_too_large_for_the_memory": ("ops/hstack/errors", "bad_size"),
    "constant_padding_wraps_an_integer_around_at_32_bits": ("ops/constant_pad_nd/int64", "limits"),
    "cumsum_of_a_fresh_constant_of_bool_or_integers_keeps_its_dtype": ("ops/cumsum/int32", "origin"),
    "embedding_of_a_converted_module_keeps_its_former_dtype": ("modules/nn.Embedding/float32", "converted"),
    "second_addition_into_one_part_of_a_tensor_passes_no_gradient_to_its_term": ("programs/writes/float32", None),
    "second_cast_of_one_float16_tensor_to_floats_is_wrong_while_the_first_is_kept": ("programs/casts/history", None),
    "comparison_of_two_tensors_without_dimensions_repeats_its_first_answer": ("ops/eq/int8", "second_call"),
    "eye_accepts_a_float_for_its_size": ("ops/eye/errors", "bad_type"),
    "arange_crashes_on_a_range_too_long_for_the_memory": ("ops/arange/errors", "bad_size"),
    "backward_of_max_counts_the_ties_of_float16_in_float16": ("ops/max.reduction_no_dim/float16", "ties"),
    "tensor_class_takes_a_size_for_data": ("api/Tensor/by_class", None),
    "integers_accept_requires_grad": ("api/Tensor/questions", None),
    "copy_of_a_mask_crashes_on_a_byte_that_is_neither_zero_nor_one": ("api/Tensor.view/mask", None),
    "indexing_by_several_matrices_before_a_whole_dimension_flattens_them": ("api/Tensor.__getitem__/keys", None),
    "eleven_factories_ignore_requires_grad": ("api/tensor/options", None),
}


@pytest.fixture(scope="module")
def checker():
    select = f"^({'|'.join(ids for ids, _ in FOUND_BY.values())})"
    with closing(Checker(Settings(TargetSpec("torch"), select=select, shrink_time=0))) as checker:
        yield checker


@pytest.mark.parametrize("name", FOUND_BY)
def test_a_generator_finds_its_fault(checker, name):
    (ids, axis), fault = FOUND_BY[name], catalogue()[name]
    finding = hunt(Fault(name, f"{ids}.*", fault.symptoms, fault.plant), checker)
    assert finding.confirmed and (axis is None or axis in finding.axes)
