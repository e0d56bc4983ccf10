#include "ops/framework/lanes.h"

namespace tt {
namespace {

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

Lanes::Lanes(const Dims& sizes, int64_t dim) {
  for (int64_t d = 0; d < sizes.size(); ++d) (d < dim ? outer : d == dim ? length : inner) *= sizes[d];
}

int64_t Lanes::cuts() const {
  constexpr int64_t kElements = 16384, kFewestRows = 256;
  if (length <= kFewestRows || inner == 0) return 1;
  return ceil_div(length, std::max(kElements / std::min(inner, Piece::kMostColumns), kFewestRows));
}

void Lanes::share(int64_t cuts, const void* body, void (*run)(const void*, Piece, int64_t)) const {
  if (count() == 0) return;
  const int64_t bands = ceil_div(inner, Piece::kMostColumns), width = ceil_div(inner, bands);
  const int64_t rows = ceil_div(length, cuts);
  parallel_for(outer * cuts * bands, 2 * grain_for(rows * width), [&](int64_t begin, int64_t end) {
    if (inner == 1 && cuts == 1) return run(body, {begin, 0, length, 1, begin * length, 1, begin}, end - begin);
    int64_t band = begin % bands, cut = begin / bands % cuts, block = begin / bands / cuts;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = std::min(cut * rows, std::max<int64_t>(length - (cuts - cut), 0)), column = band * width;
      const int64_t next = std::min((cut + 1) * rows, std::max<int64_t>(length - (cuts - cut - 1), 0));
      if (column < inner)
        run(body,
            {.lane = block * inner + column,
             .row = row,
             .rows = next - row,
             .columns = std::min(width, inner - column),
             .start = (block * length + row) * inner + column,
             .stride = inner,
             .slot = (block * cuts + cut) * inner + column},
            1);
      if (++band < bands) continue;
      band = 0;
      if (++cut == cuts) cut = 0, ++block;
    }
  });
}

Reduction::Reduction(std::string_view op, const Tensor& input, const Dims& dims, bool keepdim)
    : flags(input.dim(), dims.empty()) {
  require(dims.empty() || input.dim() <= 64, op, ": dim needs a tensor of at most 64 dimensions, got ", input.dim());
  for (int64_t d : wrap_dims(op, dims, input.dim()))
    if (input.dim()) flags[d] = true;
  for (int64_t d = 0; d < input.dim(); ++d) {
    kept_sizes.push_back(flags[d] ? 1 : input.sizes()[d]);
    if (keepdim || !flags[d]) sizes.push_back(kept_sizes.back());
    order_.push_back(d);
  }
  // The order of memory needs no copy, if it leaves the result's dimensions in theirs.
  Dims order = order_;
  for (int64_t i = 1; i < order.size() && !input.is_contiguous(); ++i) {
    for (int64_t j = i; j > 0 && (flags[order[j]] || flags[order[j - 1]]); --j) {
      if (input.strides()[order[j]] <= input.strides()[order[j - 1]]) break;
      std::swap(order[j], order[j - 1]);
    }
  }
  if (!arrange(input.sizes(), order)) {
    order.clear();
    for (const bool reduced : {false, true})
      for (int64_t d = 0; d < flags.size(); ++d)
        if (flags[d] == reduced) order.push_back(d);
    arrange(input.sizes(), order);
  }
  order_ = order == order_ ? Dims() : order;
}

bool Reduction::arrange(const Dims& sizes, const Dims& order) {
  lanes = {};
  bool has_begun = false;
  for (int64_t d : order) {
    if (sizes[d] == 1) continue;
    if (flags[d] && lanes.inner != 1) return false;
    has_begun |= flags[d];
    (flags[d] ? lanes.length : has_begun ? lanes.inner : lanes.outer) *= sizes[d];
  }
  return true;
}

Tensor Reduction::block(const Tensor& input, DType dtype) const {
  return dense(order_.empty() ? input : permute(input, order_), dtype);
}

DType ordered_dtype(DType dtype) {
  if (dtype == DType::Bool) return DType::UInt8;
  if (is_in(dtype, set_of(DType::Int8, DType::Int16, DType::UInt16))) return DType::Int32;
  return dtype == DType::UInt32 ? DType::Int64 : compute_dtype(dtype);
}

}  // namespace tt
