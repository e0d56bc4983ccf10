#include "kernels/fourier_plans.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/allocator.h"
#include "base/error.h"
#include "base/parallel.h"
#include "kernels/rounding.h"

namespace tt {
namespace {

// A block of this size takes its remaining passes within the first-level cache.
constexpr int64_t kCachedBytes = 32 << 10;
// A matrix with fewer rows would leave too many lanes idle. A length that is this short may have to.
constexpr int64_t kFewestRows = 8, kShortLine = 128;

struct Root {
  double re, im;
};

// exp(−2πik / n), from an angle of at most an eighth of a turn, so that the symmetries are exact.
Root root(int64_t k, int64_t n) {
  const int64_t quarters = 4 * (k % n), quadrant = quarters / n, rest = quarters % n;
  const double angle = std::numbers::pi / 2 * std::min(rest, n - rest) / n;
  double cosine = std::cos(angle), sine = 2 * rest == n ? cosine : std::sin(angle);
  if (2 * rest > n) std::swap(cosine, sine);
  const Root turned[] = {{cosine, -sine}, {-sine, -cosine}, {-cosine, sine}, {sine, cosine}};
  return turned[quadrant];
}

template <class T>
void append(std::vector<T>& table, Root z) {
  table.push_back(z.re), table.push_back(z.im);
}

// The last pass has no twiddles, so the largest radix comes last. Empty if a prime factor is too large.
std::vector<int64_t> radices_of(int64_t n) {
  std::vector<int64_t> radices;
  int twos = 0;
  for (; n % 2 == 0; n /= 2) ++twos;
  if (twos == 1) radices.push_back(2), twos = 0;
  for (; twos % 3; twos -= 2) radices.push_back(4);
  radices.insert(radices.end(), twos / 3, 8);
  for (int64_t factor = 3; factor <= std::min(n, kLargestRadix); factor += 2) {
    for (; n % factor == 0; n /= factor) radices.push_back(factor);
  }
  std::sort(radices.begin(), radices.end());
  return n == 1 ? radices : std::vector<int64_t>();
}

// The least multiple of 8 from n up that has no prime factor above 5.
int64_t smooth_length(int64_t n) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 8; fives < 2 * n + 8; fives *= 5) {
    for (int64_t threes = fives; threes < 2 * n + 8; threes *= 3) {
      int64_t length = threes;
      while (length < n) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

}  // namespace

template <class T>
std::vector<T> roots_of_unity(int64_t n, int64_t count, double re, double im) {
  std::vector<T> table;
  table.reserve(2 * count);
  for (int64_t k = 0; k < count; ++k) {
    const Root z = root(k, n);
    append(table, {z.re * re - z.im * im, z.re * im + z.im * re});
  }
  return table;
}

template <class T>
Chirp<T>::Chirp(int64_t n) : padded(smooth_length(2 * n - 1)) {
  std::vector<double> wrapped(2 * padded), transformed(2 * padded);
  for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
    const Root z = root(square, 2 * n);
    append(factors, z);
    for (const int64_t place : {k, (padded - k) % padded}) wrapped[2 * place] = z.re, wrapped[2 * place + 1] = -z.im;
  }
  LinePlan<double>(padded).run(transformed.data(), wrapped.data(), false, 1.0 / padded);
  spectrum.assign(transformed.begin(), transformed.end());
}

template <class T>
GroupPlan<T>::GroupPlan(int64_t n) : n_(n) {
  require(n < 1 << 28, "fft: cannot transform ", n, " points in one piece");
  const std::vector<int64_t> radices = radices_of(n);
  if (n > 1 && radices.empty()) {
    chirp_ = std::make_unique<Chirp<T>>(n), padded_ = std::make_unique<GroupPlan>(chirp_->padded);
    in_order_.resize(2 * n);
    std::iota(in_order_.begin(), in_order_.end(), 0);
  }
  int64_t block = n;
  for (const int64_t radix : radices) {
    std::vector<T> twiddles;
    for (int64_t j = 0; j < block / radix; ++j) {
      for (int64_t k = 1; k < radix; ++k) append(twiddles, root(j * k, block));
    }
    const T* const first = tables_.emplace_back(std::move(twiddles)).data();
    passes_.push_back({radix, block /= radix, first, tables_.emplace_back(roots_of_unity<T>(radix, radix)).data()});
  }
  slots_[0].resize(2 * n), slots_[1].resize(2 * n);
  for (int64_t k = 0; k < n; ++k) {
    int64_t place = padded_ ? padded_->n_ + k : 0, digits = k;
    for (const FourierPass<T>& pass : passes_) place += digits % pass.radix * pass.span, digits /= pass.radix;
    for (int part = 0; part < 2; ++part)
      slots_[0][2 * k + part] = slots_[1][2 * (k ? n - k : 0) + part] = 2 * place + part;
  }
}

template <class T>
void GroupPlan<T>::run_passes(T* block, size_t level) const {
  if (level == passes_.size()) return;
  const auto& kernels = tuned<ButterflyKernels<T>>();
  const FourierPass<T>& pass = passes_[level];
  const int64_t points = pass.radix * pass.span, point = 2 * kernels.lanes;
  if (points * point * int64_t{sizeof(T)} <= kCachedBytes) {
    for (; level < passes_.size(); ++level) kernels.pass(block, points, passes_[level]);
    return;
  }
  kernels.pass(block, points, pass);
  for (int64_t k = 0; k < pass.radix; ++k) run_passes(block + k * pass.span * point, level + 1);
}

template <class T>
void GroupPlan<T>::run(T* group) const {
  if (!padded_) return run_passes(group, 0);
  const auto& kernels = tuned<ButterflyKernels<T>>();
  const int64_t point = 2 * kernels.lanes, padded = padded_->n_;
  T* const second = group + padded * point;
  kernels.multiply(second, group, in_order_.data(), chirp_->factors.data(), n_);
  std::fill(second + n_ * point, second + padded * point, 0);
  padded_->run(second);
  kernels.multiply(group, second, padded_->slots(false).data(), chirp_->spectrum.data(), padded);
  padded_->run(group);
  kernels.multiply(second, group, padded_->slots(true).data(), chirp_->factors.data(), n_);
}

template <class T>
LinePlan<T>::LinePlan(int64_t n) : n_(n), rows_(std::sqrt(n)) {
  while (n % rows_) --rows_;
  columns_ = n / rows_;
  if (rows_ < kFewestRows && n > kShortLine) {
    chirp_ = std::make_unique<Chirp<T>>(n), padded_ = std::make_unique<LinePlan>(chirp_->padded);
    return;
  }
  down_ = std::make_unique<GroupPlan<T>>(rows_), across_ = std::make_unique<GroupPlan<T>>(columns_);
  const int64_t lanes = tuned<ButterflyKernels<T>>().lanes;
  for (int64_t j = 0; j < columns_; j += lanes) {
    for (int64_t k = 0; k < rows_; ++k) append(by_group_, root(j * k, n));
  }
  by_lane_.resize(2 * lanes * rows_);
  for (int64_t k = 0; k < rows_; ++k) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Root z = root(lane * k, n);
      by_lane_[2 * k * lanes + lane] = z.re, by_lane_[(2 * k + 1) * lanes + lane] = z.im;
    }
  }
}

template <class T>
void LinePlan<T>::run(T* to, const T* from, bool inverse, T scale) const {
  if (chirp_) return run_by_chirp(to, from, inverse, scale);
  const auto& kernels = tuned<ButterflyKernels<T>>();
  const int64_t lanes = kernels.lanes;
  int64_t offsets[kWidestGroup];
  for (int64_t lane = 0; lane < lanes; ++lane) offsets[lane] = 2 * lane * rows_;
  // The columns' transforms are written as rows, so the second step runs down columns too, and ends in order.
  parallel_for(divide_up(columns_, lanes), grain_for(2 * lanes * rows_), [&](int64_t begin, int64_t end) {
    Scratch<T> group(2 * lanes * down_->points());
    const int32_t* const slots = down_->slots(inverse).data();
    for (int64_t index = begin; index < end; ++index) {
      const int64_t j = index * lanes, count = std::min(lanes, columns_ - j);
      kernels.read_columns(group.data(), 0, from + 2 * j, 2 * columns_, count, rows_, true);
      down_->run(group.data());
      kernels.twiddle(group.data(), slots, &by_group_[2 * index * rows_], by_lane_.data(), rows_, inverse);
      kernels.write_rows(to + 2 * j * rows_, offsets, count, 2 * rows_, group.data(), slots, 1);
    }
  });
  parallel_for(divide_up(rows_, lanes), grain_for(2 * lanes * columns_), [&](int64_t begin, int64_t end) {
    Scratch<T> group(2 * lanes * across_->points());
    for (int64_t k = begin * lanes; k < end * lanes; k += lanes) {
      const int64_t count = std::min(lanes, rows_ - k);
      kernels.read_columns(group.data(), 0, to + 2 * k, 2 * rows_, count, columns_, true);
      across_->run(group.data());
      kernels.write_columns(to + 2 * k, 2 * rows_, count, columns_, true, group.data(), 0,
                            across_->slots(inverse).data(), scale);
    }
  });
}

template <class T>
void LinePlan<T>::run_by_chirp(T* to, const T* from, bool inverse, T scale) const {
  const auto multiply = tuned<ButterflyKernels<T>>().multiply_line;
  const int64_t padded = chirp_->padded;
  Scratch<T> samples(2 * padded), bins(2 * padded);
  multiply(samples.data(), from, chirp_->factors.data(), n_, 1, inverse);
  std::fill_n(&samples[2 * n_], 2 * (padded - n_), 0);
  padded_->run(bins.data(), samples.data(), false, 1);
  // The wrapped chirp is symmetric, so the spectrum of its conjugate is the conjugate of its spectrum.
  multiply(bins.data(), bins.data(), chirp_->spectrum.data(), padded, 1, inverse);
  padded_->run(samples.data(), bins.data(), true, 1);
  multiply(to, samples.data(), chirp_->factors.data(), n_, scale, inverse);
}

template std::vector<float> roots_of_unity(int64_t, int64_t, double, double);
template std::vector<double> roots_of_unity(int64_t, int64_t, double, double);
template class GroupPlan<float>;
template class GroupPlan<double>;
template class LinePlan<float>;
template class LinePlan<double>;

}  // namespace tt
