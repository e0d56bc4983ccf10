// Sorting, and choosing elements by their rank.
//
// Each element becomes an unsigned key that orders as it does, with NaN last, so that two kernels serve every dtype.
// The kernels give indices, and the values are gathered by those.
#include <limits>

#include "ops/framework/lanes.h"

namespace tt {
namespace {

template <class Key>
struct Item {
  static constexpr Key kNaN = std::numeric_limits<Key>::max();
  Key key, index;
};

constexpr auto by_key = [](const auto& a, const auto& b) { return a.key < b.key; };
constexpr auto by_key_and_index = [](const auto& a, const auto& b) {
  return a.key < b.key || (a.key == b.key && a.index < b.index);
};

template <class Key, class T>
Key key_of(T x) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(x) ^ kSign;
  } else {
    const Key bits = std::bit_cast<Key>(x + T(0));  // the sum makes the two zeros equal
    return x != x ? Item<Key>::kNaN : bits & kSign ? ~bits : bits | kSign;
  }
}

// Stable. The sorted items end in one of the two arrays, which is returned.
template <class Key>
Item<Key>* radix_sort(Item<Key>* items, Item<Key>* spare, int64_t n) {
  constexpr int kDigits = sizeof(Key);
  Key places[kDigits][256] = {};
  for (int64_t i = 0; i < n; ++i) {
#pragma GCC unroll 8
    for (int digit = 0; digit < kDigits; ++digit) ++places[digit][items[i].key >> 8 * digit & 255];
  }
  for (int digit = 0; digit < kDigits; ++digit) {
    Key* const place = places[digit];
    if (place[items[0].key >> 8 * digit & 255] == static_cast<Key>(n)) continue;
    for (Key bucket = 0, before = 0; bucket < 256; ++bucket) before += std::exchange(place[bucket], before);
    for (int64_t i = 0; i < n; ++i) spare[place[items[i].key >> 8 * digit & 255]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

// Stable, and without branches: an item's place is the number of items that come before it.
template <class Key>
Item<Key>* rank_sort(Item<Key>* items, Item<Key>* spare, int n) {
  Key keys[64];
  for (int i = 0; i < n; ++i) keys[i] = items[i].key;
  for (int i = 0; i < n; ++i) {
    int rank = 0;
    for (int j = 0; j < i; ++j) rank += keys[j] <= keys[i];
    for (int j = i; j < n; ++j) rank += keys[j] < keys[i];
    spare[rank] = items[i];
  }
  return spare;
}

enum class Choice { All, Top, SortedTop, Kth, Median, NanMedian, Mode };

// Gives the chosen ones of a lane's n items, which are followed by room for as many if the choice is All.
// Ties in the top k and the mode are left to the standard algorithms, which settle them as they do for PyTorch.
template <class Key>
const Item<Key>* choose(Item<Key>* items, int64_t n, Choice choice, int64_t k, bool has_nans) {
  Item<Key>* const end = items + n;
  const auto is_nan = [has_nans](const Item<Key>& item) { return has_nans && item.key == item.kNaN; };
  const auto ranked = [&](int64_t rank) {
    std::nth_element(items, items + rank, end, by_key_and_index);
    return items + rank;
  };
  switch (choice) {
    case Choice::All:
      return n <= 64 ? rank_sort(items, end, n) : radix_sort(items, end, n);
    case Choice::Top:
    case Choice::SortedTop:
      if (k * 64 <= n) return std::partial_sort(items, items + k, end, by_key), items;
      std::nth_element(items, items + k - 1, end, by_key);
      if (choice == Choice::SortedTop) std::sort(items, items + k - 1, by_key);
      return items;
    case Choice::Kth:
      return ranked(k - 1);
    case Choice::Median:
      if (const Item<Key>* nan = std::find_if(items, end, is_nan); nan != end) return nan;
      return ranked((n - 1) / 2);
    case Choice::NanMedian:
      if (const int64_t numbers = n - std::count_if(items, end, is_nan)) return ranked((numbers - 1) / 2);
      return ranked((n - 1) / 2);
    default:
      // NaNs come last, and none equals another.
      std::sort(items, end, by_key);
      const Item<Key>* last = items;
      for (int64_t i = 0, run = 0, longest = 0; i < n; ++i) {
        run = i > 0 && items[i].key == items[i - 1].key && !is_nan(items[i]) ? run + 1 : 1;
        if (run > longest) longest = run, last = items + i;
      }
      return last;
  }
}

// The indices of the chosen elements, with `count` of them along `dim`.
Tensor chosen_indices(const Tensor& input, int64_t dim, Choice choice, int64_t count, int64_t k, bool descending) {
  const NoGrad no_grad;
  const int64_t n = input.size(dim);
  const bool is_narrow = n <= UINT32_MAX && itemsize(ordered_dtype(input.dtype())) <= 4;
  const DType dtype = is_floating(input.dtype()) ? (is_narrow ? DType::Float32 : DType::Float64)
                                                 : (is_narrow ? DType::Int32 : DType::Int64);
  Tensor block = dense(transpose(input, dim, -1), dtype);
  if (input.dtype() == DType::UInt64) block = block + INT64_MIN;
  Dims sizes = block.sizes();
  if (input.dim()) sizes.back() = count;
  const Tensor indices = empty(sizes, DType::Int64);
  if (indices.numel() == 0) return transpose(indices, dim, -1);
  dispatch<kOrdered & ~set_of(DType::UInt8)>("sort", dtype, [&]<class T>() {
    using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const T* data = block.data<T>();
    int64_t* out = indices.data<int64_t>();
    const Key flip = descending ? ~Key{0} : 0;
    const Unlocked unlocked(block.numel(), {indices, block});
    parallel_for(block.numel() / n, grain_for(4 * n), [&, n, count, flip](int64_t begin, int64_t end) {
      const Scratch<Item<Key>> items(choice == Choice::All ? 2 * n : n);
      for (int64_t lane = begin; lane < end; ++lane) {
        for (int64_t i = 0; i < n; ++i) items[i] = {key_of<Key>(data[lane * n + i]) ^ flip, static_cast<Key>(i)};
        const Item<Key>* chosen = choose(items.data(), n, choice, k, std::is_floating_point_v<T>);
        for (int64_t i = 0; i < count; ++i) out[lane * count + i] = chosen[i].index;
      }
    });
  });
  return transpose(indices, dim, -1);
}

Tensor sorted_indices(const char* op, const Tensor& input, int64_t dim, bool descending) {
  require(!is_complex(input.dtype()), op, ": complex numbers have no order");
  const Tensor indices = chosen_indices(input, dim, Choice::All, input.size(dim), 0, descending);
  if (indices.strides() == input.strides()) return detach(indices);
  return copy_(empty_like(input, DType::Int64), indices);
}

// Every sort is stable.
Tensor argsort(const Tensor& input, int64_t dim, bool descending, std::optional<bool>) {
  return sorted_indices("argsort", input, wrap_dim("argsort", dim, input.dim()), descending);
}

TensorList sort(const Tensor& input, int64_t dim, bool descending, std::optional<bool>) {
  dim = wrap_dim("sort", dim, input.dim());
  return picked("SortBackward0", input, dim, sorted_indices("sort", input, dim, descending));
}

TensorList topk(const Tensor& input, int64_t k, int64_t dim, bool largest, bool sorted) {
  dim = wrap_dim("topk", dim, input.dim());
  require(k >= 0 && k <= input.size(dim), "topk: cannot take ", k, " elements from a dimension of ", input.size(dim));
  require(is_in(input.dtype(), kReals), "topk: expected real numbers, got ", input.dtype());
  const Choice choice = sorted ? Choice::SortedTop : Choice::Top;
  const Tensor indices = input.dim() ? chosen_indices(input, dim, choice, k, k, largest) : zeros({}, DType::Int64);
  return picked("TopkBackward0", input, dim, dense(indices));
}

TensorList one_of_each_lane(const char* op, const char* node, DTypeSet dtypes, const Tensor& input, int64_t dim,
                            bool keepdim, Choice choice, int64_t k = 1) {
  dim = wrap_dim(op, dim, input.dim());
  const int64_t n = input.size(dim);
  require<IndexError>(n > 0, op, ": there is nothing to choose from in dimension ", dim, " of shape ", input.sizes());
  require(k >= 1 && k <= n, op, ": k must be from 1 to ", n, ", got ", k);
  require_dtype(op, input.dtype(), dtypes);
  const Tensor indices = detach(dense(chosen_indices(input, dim, choice, 1, k, false)));
  set_geometry(indices, {indices.sizes(), contiguous_strides(indices.sizes())});
  return picked(node, input, dim, indices, keepdim);
}

const Family family([] {
  constexpr uint32_t kForms = kCommon | kOut;
  def("sort(input, dim=-1, descending=False, *, stable=None) -> (values, indices)", sort, kForms).kind("along");
  def("argsort(input, dim=-1, descending=False, *, stable=None)", argsort, kForms).kind("along");
  def("topk(input, k, dim=-1, largest=True, sorted=True) -> (values, indices)", topk, kForms).kind("along");
  def(
      "kthvalue(input, k, dim=-1, keepdim=False) -> (values, indices)",
      [](const Tensor& input, int64_t k, int64_t dim, bool keepdim) {
        return one_of_each_lane("kthvalue", "KthvalueBackward0", kReals, input, dim, keepdim, Choice::Kth, k);
      },
      kForms)
      .kind("reduction");
  def(
      "median(input, dim, keepdim=False) -> (values, indices)",
      [](const Tensor& input, int64_t dim, bool keepdim) {
        return one_of_each_lane("median", "MedianBackward1", kReals, input, dim, keepdim, Choice::Median);
      },
      kForms)
      .kind("reduction");
  def(
      "nanmedian(input, dim, keepdim=False) -> (values, indices)",
      [](const Tensor& input, int64_t dim, bool keepdim) {
        return one_of_each_lane("nanmedian", "NanmedianBackward1", kReals, input, dim, keepdim, Choice::NanMedian);
      },
      kForms)
      .kind("reduction");
  def(
      "mode(input, dim=-1, keepdim=False) -> (values, indices)",
      [](const Tensor& input, int64_t dim, bool keepdim) {
        return one_of_each_lane("mode", "ModeBackward0", kBool | kReals, input, dim, keepdim, Choice::Mode);
      },
      kForms)
      .kind("reduction");
});

}  // namespace
}  // namespace tt
