#include "core/chain.h"

#include <cstring>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/cast.h"
#include "kernels/rounding.h"
#include "kernels/runs.h"

namespace tt {
namespace {

using Port = Chain::Port;

constexpr int kMaxPorts = 6;
// A dozen buffers of this size fit the first-level cache.
constexpr int64_t kBlockBytes = 2048, kLineBytes = 64;

// Where a chain's temporaries and numbers lie in a thread's working memory.
struct Layout {
  struct Number {
    int64_t buffer;
    const Port* port;
  };
  struct StepPlan {
    Loop loop;
    int held = 0;  // the port whose single element the loop holds, if any
    int64_t buffers[kMaxPorts] = {};
    bool is_plain = true;  // every operand is ready where it lies
  };

  int64_t block, buffer_bytes, buffer_count = kMaxPorts;  // the first buffers are for casts and gathers
  std::vector<int64_t> window_buffers;
  std::vector<Number> numbers;
  std::vector<StepPlan> steps;

  explicit Layout(const Chain& chain) : window_buffers(chain.windows.size()) {
    int64_t widest = 4;
    for (const Chain::Step& step : chain.steps)
      for (const Port& port : step.ports) widest = std::max({widest, itemsize(port.seen), itemsize(port.stored)});
    block = kBlockBytes / widest;
    // Buffers that lay a power of two apart would make loads wait for unrelated stores.
    buffer_bytes = kBlockBytes + 5 * kLineBytes;
    std::vector<int64_t> spare;
    for (int64_t place = 0; place < std::ssize(chain.steps); ++place) {
      for (size_t w = 0; w < chain.windows.size(); ++w) {
        if (chain.windows[w].data || chain.windows[w].first_step != place) continue;
        if (spare.empty()) spare.push_back(buffer_count++);
        window_buffers[w] = spare.back(), spare.pop_back();
      }
      steps.push_back(plan(chain.steps[place]));
      for (size_t w = 0; w < chain.windows.size(); ++w)
        if (!chain.windows[w].data && chain.windows[w].last_step == place) spare.push_back(window_buffers[w]);
    }
  }

  StepPlan plan(const Chain::Step& step) {
    StepPlan plan{step.loop};
    for (int k = 0; k < std::ssize(step.ports); ++k) {
      const Port& port = step.ports[k];
      const bool is_ready = port.stored == port.seen;
      const bool is_single =
          port.kind == Port::kNumber || (port.kind == Port::kStrided && is_ready && step.walk->step(port.index) == 0);
      const Loop holding = is_single && !plan.held && step.ports.size() == 3 ? holding_loop(step.loop, k - 1) : nullptr;
      plan.is_plain &= is_ready && port.kind != Port::kStrided;
      if (holding)
        plan.loop = holding, plan.held = k;
      else if (port.kind == Port::kNumber)
        plan.buffers[k] = buffer_of_number(port);
    }
    return plan;
  }

  int64_t buffer_of_number(const Port& port) {
    for (const Number& known : numbers)
      if (known.port->seen == port.seen && !std::memcmp(known.port->number, port.number, itemsize(port.seen)))
        return known.buffer;
    numbers.push_back({buffer_count, &port});
    return buffer_count++;
  }
};

// One thread's share of a chain.
class Worker {
 public:
  Worker(const Chain& chain, const Layout& layout)
      : chain_(chain),
        layout_(layout),
        memory_(layout.buffer_count * layout.buffer_bytes),
        stretch_(chain.sums ? chain.sums->longest * sizeof(double) : 0) {
    for (const auto& [place, port] : layout.numbers)
      cast_run(buffer(place), port->seen, itemsize(port->seen), port->number, port->seen, 0, layout.block);
    for (size_t place = 0; place < chain.steps.size(); ++place) {
      const Layout::StepPlan& plan = layout.steps[place];
      Call call{plan.loop, plan.is_plain, static_cast<int>(chain.steps[place].ports.size()), {}, {}};
      for (int k = 0; k < call.count; ++k) {
        const Port& port = chain.steps[place].ports[k];
        if (port.kind == Port::kNumber) {
          call.bases[k] = plan.held == k ? const_cast<char*>(port.number) : buffer(plan.buffers[k]);
        } else if (port.kind == Port::kWindow) {
          char* const data = chain.windows[port.index].data;
          call.bases[k] = data ? data : buffer(layout.window_buffers[port.index]);
          call.advances[k] = data ? itemsize(port.stored) : 0;
        }
      }
      calls_.push_back(call);
    }
    // Memory is fetched a block ahead, a little at each step, or it would stand idle while the loops run.
    int64_t turn = 0;
    for (const Chain::Window& window : chain.windows) {
      const int64_t size = itemsize(window.dtype);
      for (int64_t at = 0; window.data && at < layout.block * size; at += kFetchBytes)
        fetches_.push_back({window.data + layout.block * size + at, size, turn++});
    }
    for (Fetch& fetch : fetches_) fetch.step = fetch.step * calls_.size() / turn;
  }

  void run(int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += layout_.block) run_block(at, std::min(layout_.block, end - at));
  }

  // Runs the stretch, and gives the elements that are to be summed.
  const char* run_for_sums(int64_t begin, int64_t end) {
    const Chain::Window& window = chain_.windows[chain_.sums->window];
    const int64_t size = itemsize(window.dtype);
    if (window.data) return run(begin, end), window.data + begin * size;
    // The temporary is made where it will be summed, and not in a block's buffer.
    for (size_t place = 0; place < calls_.size(); ++place) {
      for (int k = 0; k < calls_[place].count; ++k) {
        const Port& port = chain_.steps[place].ports[k];
        if (port.kind == Port::kWindow && port.index == chain_.sums->window)
          calls_[place].bases[k] = stretch_.data() - begin * size, calls_[place].advances[k] = size;
      }
    }
    return run(begin, end), stretch_.data();
  }

 private:
  static constexpr int64_t kFetchBytes = 4 * kLineBytes;

  // Operand k of a block that starts at element `at` lies at bases[k] + at × advances[k].
  struct Call {
    Loop loop;
    bool is_plain;
    int count;
    char* bases[kMaxPorts];
    int64_t advances[kMaxPorts];
  };
  struct Fetch {
    const char* base;
    int64_t advance, step;
  };

  char* buffer(int64_t place) const { return &memory_[place * layout_.buffer_bytes]; }

  void run_block(int64_t at, int64_t n) {
    auto fetch = fetches_.begin();
    for (int64_t place = 0; place < std::ssize(calls_); ++place) {
      for (; fetch != fetches_.end() && fetch->step == place; ++fetch)
        for (int64_t line = 0; line < kFetchBytes; line += kLineBytes)
          __builtin_prefetch(fetch->base + at * fetch->advance + line, 0, 2);
      const Call& call = calls_[place];
      void* data[kMaxPorts];
      for (int k = 0; k < call.count; ++k) data[k] = call.bases[k] + at * call.advances[k];
      if (call.is_plain) {
        call.loop(data, n);
      } else if (const auto& walk = chain_.steps[place].walk) {
        int64_t done = 0;
        walk->for_each_run(at, at + n, [&](char* const* strided, const int64_t* steps, int64_t length) {
          run_piece(place, data, done, length, strided, steps), done += length;
        });
      } else {
        run_piece(place, data, 0, n, nullptr, nullptr);
      }
    }
  }

  // `n` elements of a block from `done` on, for a step that casts or has strided inputs.
  void run_piece(int64_t place, void* const* block, int64_t done, int64_t n, char* const* strided,
                 const int64_t* steps) {
    const std::vector<Port>& ports = chain_.steps[place].ports;
    void* data[kMaxPorts];
    for (int k = 0; k < std::ssize(ports); ++k) {
      const Port& port = ports[k];
      const int64_t size = itemsize(port.stored), step = port.kind == Port::kStrided ? steps[port.index] : size;
      data[k] = port.kind == Port::kStrided  ? strided[port.index]
                : port.kind == Port::kWindow ? static_cast<char*>(block[k]) + done * size
                                             : block[k];
      if (port.stored == port.seen && (step == size || (k && layout_.steps[place].held == k))) continue;
      if (k) cast_run(buffer(k), port.seen, itemsize(port.seen), data[k], port.stored, step, n);
      data[k] = buffer(k);
    }
    calls_[place].loop(data, n);
    if (const Port& out = ports[0]; out.stored != out.seen) {
      const int64_t size = itemsize(out.stored);
      cast_run(static_cast<char*>(block[0]) + done * size, out.stored, size, data[0], out.seen, itemsize(out.seen), n);
    }
  }

  const Chain& chain_;
  const Layout& layout_;
  Scratch<char> memory_, stretch_;
  std::vector<Call> calls_;
  std::vector<Fetch> fetches_;
};

// Short rows are taken several at a time, and long ones a piece at a time.
template <class T>
void run_with_sums(const Chain& chain, const Layout& layout) {
  const int64_t length = chain.sums->length, longest = chain.sums->longest;
  const int64_t rows = chain.total / length, pieces = divide_up(length, longest);
  const int64_t group = std::max<int64_t>(std::min(longest, 4 * layout.block) / length, 1);
  const int64_t grain = chain.grain / (group * std::min(length, longest));
  parallel_for(divide_up(rows, group) * pieces, grain, [&](int64_t begin, int64_t end) {
    Worker worker(chain, layout);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / pieces * group, count = std::min(group, rows - row), from = task % pieces * longest;
      const int64_t n = std::min(longest, length - from), first = row * length + from;
      const T* const values = reinterpret_cast<const T*>(worker.run_for_sums(first, first + count * n));
      T* const to = reinterpret_cast<T*>(chain.sums->totals) + row * pieces + task % pieces;
      if (pieces == 1)
        tuned<RunKernels<T>>().sum_each(to, values, count, n);
      else
        *to = tuned<RunKernels<T>>().sum(values, n);
    }
  });
}

// A chain of one step that needs no buffer has no use for blocks, and runs as the op alone would. Tells whether it did.
bool run_alone(const Chain& chain, const Layout& layout) {
  if (chain.steps.size() > 1 || chain.sums || !layout.numbers.empty()) return false;
  const auto& ports = chain.steps[0].ports;
  const auto& walk = chain.steps[0].walk;
  const Layout::StepPlan& plan = layout.steps[0];
  struct Operand {
    char* base;
    int64_t advance, strided;
  } operands[kMaxPorts] = {};
  const int count = ports.size();
  for (int k = 0; k < count; ++k) {
    const Port& port = ports[k];
    const int64_t size = itemsize(port.stored);
    if (port.stored != port.seen || (port.kind == Port::kStrided && plan.held != k && walk->step(port.index) != size))
      return false;
    operands[k] = port.kind == Port::kWindow   ? Operand{chain.windows[port.index].data, size, 0}
                  : port.kind == Port::kNumber ? Operand{const_cast<char*>(port.number), 0, 0}
                                               : Operand{nullptr, 0, port.index};
  }
  if (!operands[0].base) return true;  // nobody wants the result
  parallel_for(chain.total, chain.grain, [&](int64_t at, int64_t end) {
    const auto run = [&](char* const* strided, const int64_t*, int64_t n) {
      void* data[kMaxPorts];
      for (int k = 0; k < count; ++k)
        data[k] = operands[k].base ? operands[k].base + at * operands[k].advance : strided[operands[k].strided];
      plan.loop(data, n), at += n;
    };
    if (char* const none[1] = {}; !walk) return run(none, nullptr, end - at);
    walk->for_each_run(at, end, run);
  });
  return true;
}

}  // namespace

void Chain::run() const {
  const Layout layout(*this);
  if (run_alone(*this, layout)) return;
  if (sums)
    return windows[sums->window].dtype == DType::Float32 ? run_with_sums<float>(*this, layout)
                                                         : run_with_sums<double>(*this, layout);
  parallel_for(divide_up(total, layout.block), grain / layout.block, [&](int64_t begin, int64_t end) {
    Worker(*this, layout).run(begin * layout.block, std::min(end * layout.block, total));
  });
}

}  // namespace tt
