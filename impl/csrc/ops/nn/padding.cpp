// Padding. Amounts come in pairs, the last dimension first, and a negative one crops.
#include "ops/signal/resample.h"

namespace tt {
namespace {

void check_amounts(const Tensor& input, const Dims& pad) {
  require(pad.size() % 2 == 0 && pad.size() <= 2 * input.dim(), "pad: needs a pair of amounts for each of at most ",
          input.dim(), " dimensions, but got ", pad);
  for (const int64_t amount : pad)
    require(amount > INT64_MIN / 4 && amount < INT64_MAX / 4, "pad: ", amount, " is too large");
}

Tensor pad_constant(const Tensor& input, const Dims& pad, const Scalar& value) {
  if (is_seen(input)) return call("constant_pad_nd", input, pad, value);
  check_amounts(input, pad);
  Recording recording("ConstantPadNdBackward0", {input});
  Tensor kept = input;
  Dims sizes = input.sizes(), undo;
  for (int64_t i = 0; i < pad.size(); i += 2) {
    const int64_t d = input.dim() - 1 - i / 2, before = std::max<int64_t>(-pad[i], 0),
                  after = std::max<int64_t>(-pad[i + 1], 0);
    require(before + after <= sizes[d], "pad: ", pad, " crops more than shape ", input.sizes(), " has");
    if (before || after) kept = narrow(kept, d, before, sizes[d] - before - after);
    sizes[d] += pad[i] + pad[i + 1];
    undo.push_back(-pad[i]), undo.push_back(-pad[i + 1]);
  }
  Tensor result;
  if (std::all_of(pad.begin(), pad.end(), [](int64_t amount) { return amount <= 0; })) {
    result = clone(kept);
  } else {
    result =
        empty_strided(sizes, format_strides(sizes, suggested_format(input.sizes(), input.strides())), input.dtype());
    fill_(result, value);
    Tensor middle = result;
    for (int64_t i = 0; i < pad.size(); i += 2) {
      const int64_t d = input.dim() - 1 - i / 2;
      middle = narrow(middle, d, std::max<int64_t>(pad[i], 0), kept.size(d));
    }
    copy_(middle, kept);
  }
  return recording.finish(result, [undo](Backward& b) { b.give(0, pad_constant(b.grad(), undo, 0)); });
}

// Wrapping happens after cropping; the other modes see the whole input.
int64_t cropped_length(int64_t length, int64_t before, int64_t after) {
  return length - std::max<int64_t>(-before, 0) - std::max<int64_t>(-after, 0);
}

void check_border(std::string_view mode, int64_t length, int64_t before, int64_t after) {
  const int64_t kept = cropped_length(length, before, after);
  const int64_t limit = mode == "reflect" ? length - 1 : mode == "circular" ? kept : INT64_MAX;
  require(std::max(before, after) <= limit, "pad: mode '", mode, "' can add at most ", limit, " to a side of ", length,
          " elements, but got ", Dims{before, after});
  require(length + before + after >= 0, "pad: ", Dims{before, after}, " crops more than ", length, " elements");
}

Taps border_taps(std::string_view mode, int64_t length, int64_t before, int64_t after) {
  const int64_t first = std::max<int64_t>(-before, 0), kept = cropped_length(length, before, after);
  const bool reflects = mode == "reflect", wraps = mode == "circular";
  std::vector<int64_t> sources(length + before + after);
  for (int64_t i = -before; i < length + after; ++i) {
    sources[i + before] = reflects ? (i < length ? std::abs(i) : 2 * (length - 1) - i)
                          : wraps  ? first + (i - first + kept) % kept
                                   : std::clamp<int64_t>(i, 0, length - 1);
  }
  return {length, std::move(sources)};
}

// A table for a few long rows would cost more than the rows do, so their borders are made from their ends alone.
Tensor pad_long_rows(const Tensor& input, int64_t before, int64_t after, int64_t reach, std::string_view mode) {
  const Tensor ends = call("cat", TensorList{narrow(input, -1, 0, reach), narrow(input, -1, -reach, reach)}, -1);
  const Tensor padded = resample("PadBackward0", ends, {border_taps(mode, 2 * reach, before, after)});
  return call("cat", TensorList{narrow(padded, -1, 0, before), input, narrow(padded, -1, before + 2 * reach, after)},
              -1);
}

Tensor pad(const Tensor& input, const Dims& pad, std::string_view mode, std::optional<double> value) {
  if (mode == "constant") return pad_constant(input, pad, value.value_or(0));
  check_amounts(input, pad);
  require(value.value_or(0) == 0, "pad: mode '", mode, "' takes no value");
  require<NotImplementedError>(mode == "reflect" || mode == "replicate" || mode == "circular",
                               "pad: mode must be constant, reflect, replicate or circular, but is '", mode, "'");
  const int64_t rank = pad.size() / 2, leading = input.dim() - rank;
  require<NotImplementedError>(rank >= 1 && rank <= 3 && (leading == 1 || leading == 2), "pad: mode '", mode,
                               "' pads the 1 to 3 dimensions after the channels, but got ", pad, " for shape ",
                               input.sizes());
  const bool wraps = mode == "circular";
  for (int64_t d = leading - 1; d < input.dim() && !wraps; ++d) {
    require(input.size(d) > 0, "pad: in mode '", mode, "' only the batch may be empty, but the shape is ",
            input.sizes());
  }
  if (!wraps) require_dtype("pad", input.dtype(), kNumbers);
  const int64_t length = input.size(-1), reach = std::max(pad[0], pad[1]) + 1;
  if (rank == 1 && std::min(pad[0], pad[1]) >= 0 && length >= 2048 && reach < length / 4 && input.numel() / length < 64)
    return pad_long_rows(input, pad[0], pad[1], reach, mode);
  std::vector<Taps> maps;
  Dims sizes = input.sizes();
  bool leaves_nothing = false, leaves_a_side = false;
  for (int64_t i = 0; i < rank; ++i) leaves_nothing |= input.size(-1 - i) + pad[2 * i] + pad[2 * i + 1] == 0;
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t size = input.size(-1 - i), before = pad[2 * i], after = pad[2 * i + 1];
    // Where the result is empty, nothing need be left to wrap around.
    const bool is_moot = wraps && leaves_nothing && size > 0 && std::max(before, after) <= size;
    const std::string_view border = is_moot ? "replicate" : mode;
    check_border(border, size, before, after);
    sizes[input.dim() - 1 - i] = size + before + after;
    leaves_a_side |= size + before + after > 0;
    if (!input.is_meta()) maps.push_back(border_taps(border, size, before, after));
  }
  require(wraps || leaves_a_side, "pad: ", pad, " leaves nothing of shape ", input.sizes());
  const MemoryFormat format = wraps ? MemoryFormat::Contiguous : suggested_format(input.sizes(), input.strides());
  if (input.is_meta()) return resample_meta("PadBackward0", input, sizes, format);
  return contiguous(resample("PadBackward0", input, std::move(maps)), format);
}

const Family family([] {
  def("constant_pad_nd(input, pad, value=0)", pad_constant, kFunction).kind("leading linear");
  def("nn.functional.pad(input, pad, mode='constant', value=None)", pad, kFunction);
});

}  // namespace
}  // namespace tt
