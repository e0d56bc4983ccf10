#include "kernels/fourier.h"

#include <algorithm>
#include <numeric>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/fourier_plans.h"
#include "kernels/rounding.h"

namespace tt {
namespace {

// Up to the first length a signal is transformed in a group even if it is alone. Past the second, a group of
// contiguous signals would outgrow the second-level cache, so they are transformed one at a time.
constexpr int64_t kAlwaysGrouped = 128, kLongestGrouped = 4096;
// Each thread keeps this many plans of each precision, and fewer if their lengths add up to over kKeptPoints.
constexpr int64_t kKeptPlans = 32, kKeptPoints = 1 << 22;

template <class T>
struct Plan {
  Plan(Fourier kind, int64_t n, bool is_grouped)
      : kind(kind), n(n), is_grouped(is_grouped), is_packed(is_real() && n % 2 == 0), points(is_packed ? n / 2 : n) {
    if (is_packed) factors = roots_of_unity<T>(n, points / 2 + 1, 0, -0.5);
    if (!is_grouped) {
      line = std::make_unique<LinePlan<T>>(points);
      return;
    }
    group = std::make_unique<GroupPlan<T>>(points);
    written = group->slots(is_inverse());
    if (is_packed && kind == Fourier::from_real) {
      for (int part = 0; part < 2; ++part) written.push_back(2 * group->points() + part);
    } else if (is_packed) {
      in_order.resize(n + 2);
      std::iota(in_order.begin(), in_order.end(), 0);
    } else if (kind == Fourier::to_real) {
      for (int64_t k = 0; k < n; ++k) written[k] = written[2 * k];
    }
  }

  bool is_real() const { return kind == Fourier::from_real || kind == Fourier::to_real; }
  bool is_inverse() const { return kind == Fourier::inverse || kind == Fourier::to_real; }

  Fourier kind;
  int64_t n;
  bool is_grouped;
  bool is_packed;  // two real samples make each complex one
  int64_t points;
  std::vector<T> factors;                  // for untangling
  std::vector<int32_t> written, in_order;  // slots
  std::unique_ptr<GroupPlan<T>> group;
  std::unique_ptr<LinePlan<T>> line;
};

// It lasts until this thread asks for another.
template <class T>
const Plan<T>& plan_for(Fourier kind, int64_t n, bool is_grouped) {
  thread_local std::vector<std::unique_ptr<Plan<T>>> kept;  // from the least recently used
  const auto found = std::find_if(kept.begin(), kept.end(), [&](const auto& plan) {
    return plan->kind == kind && plan->n == n && plan->is_grouped == is_grouped;
  });
  if (found != kept.end()) {
    std::rotate(found, found + 1, kept.end());
    return *kept.back();
  }
  int64_t points = n;
  for (const auto& plan : kept) points += plan->n;
  for (; !kept.empty() && (points > kKeptPoints || std::ssize(kept) >= kKeptPlans); kept.erase(kept.begin()))
    points -= kept.front()->n;
  return *kept.emplace_back(std::make_unique<Plan<T>>(kind, n, is_grouped));
}

// How one of the two arrays holds a signal.
struct Samples {
  int64_t count, step, parts;

  bool is_contiguous() const { return step == parts || count == 1; }
};

template <class T>
struct Job {
  // The offsets of `count` signals in each array, from signal `first` on.
  void locate(int64_t first, int64_t count, int64_t* from_offsets, int64_t* to_offsets) const {
    const FourierAxis& inner = batch.back();
    for (int64_t i = 0; i < count;) {
      int64_t source = 0, target = 0, rest = first + i, place = rest % inner.size;
      for (auto axis = batch.rbegin(); axis != batch.rend(); rest /= axis++->size)
        source += rest % axis->size * axis->from_stride, target += rest % axis->size * axis->to_stride;
      for (; i < count && place < inner.size; ++i, ++place, source += inner.from_stride, target += inner.to_stride)
        from_offsets[i] = source, to_offsets[i] = target;
    }
  }

  T* to;
  const T* from;
  Samples read, written;
  std::vector<FourierAxis> batch;  // not empty
  int64_t signals;
  T scale;
};

// Calls body(lane, count) for each run of signals that lie side by side.
template <class Body>
void for_each_run(const int64_t* offsets, int64_t count, int64_t parts, Body body) {
  for (int64_t lane = 0, end; lane < count; lane = end) {
    for (end = lane + 1; end < count && offsets[end] == offsets[end - 1] + parts;) ++end;
    body(lane, end - lane);
  }
}

template <class T>
void transform_group(const Plan<T>& plan, const ButterflyKernels<T>& kernels, T* group) {
  if (plan.kind == Fourier::from_real && !plan.is_packed) kernels.spread(group, plan.n);
  if (plan.kind == Fourier::to_real && !plan.is_packed) kernels.mirror(group, plan.n);
  if (plan.kind == Fourier::to_real && plan.is_packed)
    kernels.untangle(group, plan.in_order.data(), plan.factors.data(), plan.points, true);
  plan.group->run(group);
  if (plan.kind != Fourier::from_real) return;
  if (plan.is_packed) kernels.untangle(group, plan.written.data(), plan.factors.data(), plan.points, false);
  std::fill_n(group + plan.written[1] * kernels.lanes, kernels.lanes, 0);  // the first bin is real
}

template <class T>
void transform_in_groups(const Plan<T>& plan, const Job<T>& job) {
  const auto& kernels = tuned<ButterflyKernels<T>>();
  const int64_t lanes = kernels.lanes;
  const Samples read = job.read, written = job.written;
  parallel_for(divide_up(job.signals, lanes), grain_for(2 * lanes * plan.points), [&](int64_t begin, int64_t end) {
    const Scratch<T> memory(2 * lanes * (plan.group->points() + 1));
    T* const group = memory.data();
    int64_t sources[kWidestGroup], targets[kWidestGroup];
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
      const int64_t count = std::min(lanes, job.signals - first);
      job.locate(first, count, sources, targets);
      if (read.is_contiguous()) {
        kernels.read_rows(group, job.from, sources, count, read.count * read.parts);
      } else {
        for_each_run(sources, count, read.parts, [&](int64_t lane, int64_t width) {
          kernels.read_columns(group, lane, job.from + sources[lane], read.step, width, read.count, read.parts == 2);
        });
      }
      transform_group(plan, kernels, group);
      const int32_t* const slots = plan.written.data();
      if (written.is_contiguous()) {
        kernels.write_rows(job.to, targets, count, written.count * written.parts, group, slots, job.scale);
      } else {
        for_each_run(targets, count, written.parts, [&](int64_t lane, int64_t width) {
          kernels.write_columns(job.to + targets[lane], written.step, width, written.count, written.parts == 2, group,
                                lane, slots, job.scale);
        });
      }
    }
  });
}

template <class T>
void untangle_line(const Plan<T>& plan, T* to, const T* from) {
  // Whole vectors, so that the cuts do not decide which bins take the scalar loop.
  const int64_t last = plan.points / 2;
  parallel_for(divide_up(last, kWidestGroup), grain_for(2 * kWidestGroup), [&](int64_t begin, int64_t end) {
    tuned<ButterflyKernels<T>>().untangle_line(to, from, plan.factors.data(), plan.points, 1 + begin * kWidestGroup,
                                               1 + std::min(end * kWidestGroup, last), plan.is_inverse());
  });
}

// One contiguous signal into another.
template <class T>
void transform_line(const Plan<T>& plan, T* to, const T* from, T scale) {
  const int64_t n = plan.n;
  if (!plan.is_real()) return plan.line->run(to, from, plan.is_inverse(), scale);
  if (plan.is_packed && plan.kind == Fourier::from_real) {
    plan.line->run(to, from, false, scale);
    to[n] = to[0] - to[1], to[0] += to[1], to[1] = to[n + 1] = 0;
    return untangle_line(plan, to, to);
  }
  const Scratch<T> samples(2 * plan.points), bins(plan.is_packed ? 0 : 2 * n);
  if (plan.is_packed) {
    samples[0] = from[0] + from[n], samples[1] = from[0] - from[n];
    untangle_line(plan, samples.data(), from);
    plan.line->run(to, samples.data(), true, scale);
  } else if (plan.kind == Fourier::from_real) {
    for (int64_t j = 0; j < n; ++j) samples[2 * j] = from[j], samples[2 * j + 1] = 0;
    plan.line->run(bins.data(), samples.data(), false, scale);
    bins[1] = 0;
    std::copy_n(bins.data(), n + 1, to);
  } else {
    std::copy_n(from, n + 1, bins.data());
    bins[1] = 0;
    for (int64_t k = 1; k <= n / 2; ++k) bins[2 * (n - k)] = from[2 * k], bins[2 * (n - k) + 1] = -from[2 * k + 1];
    plan.line->run(samples.data(), bins.data(), true, scale);
    for (int64_t j = 0; j < n; ++j) to[j] = samples[2 * j];
  }
}

template <class T>
void copy_samples(T* to, int64_t to_step, const T* from, int64_t from_step, const Samples& samples) {
  for (int64_t j = 0; j < samples.count; ++j, to += to_step, from += from_step) {
    to[0] = from[0];
    if (samples.parts == 2) to[1] = from[1];
  }
}

template <class T>
void transform_singly(const Plan<T>& plan, const Job<T>& job) {
  const Samples read = job.read, written = job.written;
  const bool gathers = !read.is_contiguous(), scatters = !written.is_contiguous() || job.to == job.from;
  // A few signals share the threads better one at a time.
  const int64_t grain = job.signals < num_threads() ? job.signals : grain_for(2 * plan.points);
  parallel_for(job.signals, grain, [&](int64_t begin, int64_t end) {
    const Scratch<T> input(gathers * read.count * read.parts), output(scatters * written.count * written.parts);
    for (int64_t signal = begin; signal < end; ++signal) {
      int64_t source, target;
      job.locate(signal, 1, &source, &target);
      if (gathers) copy_samples(input.data(), read.parts, job.from + source, read.step, read);
      transform_line(plan, scatters ? output.data() : job.to + target, gathers ? input.data() : job.from + source,
                     job.scale);
      if (scatters) copy_samples(job.to + target, written.step, output.data(), written.parts, written);
    }
  });
}

}  // namespace

template <class T>
void fourier(Fourier kind, T* to, const T* from, FourierAxis along, std::vector<FourierAxis> batch, T scale) {
  const int64_t n = along.size;
  const auto samples = [n](bool is_real, bool is_halved, int64_t step) {
    return Samples{is_halved ? n / 2 + 1 : n, step, is_real ? 1 : 2};
  };
  const Samples read = samples(kind == Fourier::from_real, kind == Fourier::to_real, along.from_stride);
  const Samples written = samples(kind == Fourier::to_real, kind == Fourier::from_real, along.to_stride);
  // Signals that lie side by side should meet in a group.
  std::erase_if(batch, [](const FourierAxis& axis) { return axis.size == 1; });
  const auto stride = read.is_contiguous() ? &FourierAxis::to_stride : &FourierAxis::from_stride;
  for (auto axis = batch.begin(); axis != batch.end(); ++axis)
    std::iter_swap(axis, std::ranges::max_element(axis, batch.end(), {}, stride));
  if (batch.empty()) batch.push_back({1, 0, 0});
  int64_t signals = 1;
  for (const FourierAxis& axis : batch) signals *= axis.size;

  const int64_t points = n % 2 == 0 && read.parts != written.parts ? n / 2 : n;
  const bool fills_lanes = 2 * signals > tuned<ButterflyKernels<T>>().lanes;
  const bool suits_groups = points <= kLongestGrouped || (!read.is_contiguous() && batch.back().*stride == read.parts);
  const Plan<T>& plan = plan_for<T>(kind, n, points <= kAlwaysGrouped || (fills_lanes && suits_groups));
  const Job<T> job{to, from, read, written, std::move(batch), signals, scale};
  plan.is_grouped ? transform_in_groups(plan, job) : transform_singly(plan, job);
}

template void fourier(Fourier, float*, const float*, FourierAxis, std::vector<FourierAxis>, float);
template void fourier(Fourier, double*, const double*, FourierAxis, std::vector<FourierAxis>, double);

}  // namespace tt
