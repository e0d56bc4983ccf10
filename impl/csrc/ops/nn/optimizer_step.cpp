// An optimizer's step over a whole group of parameters, for torchtwin.optim._rule.
#include <algorithm>

#include "autograd/views.h"
#include "base/parallel.h"
#include "kernels/optimizers.h"
#include "ops/framework/plain_functions.h"
#include "ops/framework/registry.h"

namespace tt {
namespace {

constexpr int kMaxScalars = 3;
constexpr int64_t kGrain = grain_for(1);

template <class T>
typename OptimizerKernels<T>::Kernel kernel_named(std::string_view name) {
  const auto& k = tuned<OptimizerKernels<T>>();
  const std::pair<std::string_view, decltype(k.sgd)> kernels[] = {
      {"sgd", k.sgd},           {"adam", k.adam},       {"adamax", k.adamax}, {"adagrad", k.adagrad},
      {"adadelta", k.adadelta}, {"rmsprop", k.rmsprop}, {"asgd", k.asgd},     {"rprop", k.rprop}};
  for (const auto& [candidate, kernel] : kernels)
    if (candidate == name) return kernel;
  require<ValueError>(false, "there is no fused step called ", name);
  return nullptr;
}

// Whether a kernel may read and write the tensor's bytes unseen.
bool is_plain(PyObject* object) {
  if (!object || !is_tensor(object)) return false;
  if (Py_TYPE(object) != tensor_type) {
    static PyObject* const name = PyUnicode_InternFromString("__torch_function__");
    static PyObject* const disabled = python_attribute("_C", "_disabled_torch_function_impl").release();
    if (_PyType_Lookup(Py_TYPE(object), name) != disabled) return false;
  }
  const auto* tensor = reinterpret_cast<TensorObject*>(object);
  return !tensor->traits && !is_intercepted(0) && !tensor->is_inference &&
         (tensor->dtype == DType::Float32 || tensor->dtype == DType::Float64);
}

bool is_laid_out_like(const Tensor& tensor, const Tensor& param) {
  return tensor.dtype() == param.dtype() && tensor.sizes() == param.sizes() &&
         (param.is_contiguous() ? tensor.is_contiguous() : tensor.strides() == param.strides());
}

// Borrowed, or null.
PyObject* look_up(PyObject* dict, PyObject* key) {
  PyObject* found = PyDict_GetItemWithError(dict, key);
  if (!found && PyErr_Occurred()) throw PythonError();
  return found;
}

// The 0-dim entries of a parameter's state, such as its count of steps.
struct Scalars {
  double values[kMaxScalars] = {};
  DType dtypes[kMaxScalars] = {};
  bool operator==(const Scalars&) const = default;
};

// One parameter's update: the gradient, the parameter, then the buffers.
struct Job {
  static constexpr int kTensors = 2 + kMaxBuffers;
  Tensor tensors[kTensors];
  char* data[kTensors] = {};
  int64_t numel = 0, bytes = 0, start = 0;  // `start` counts the elements of the jobs before
  bool is_double = false;
  UpdateNumbers numbers;

  bool overlaps_itself() const {
    for (int i = 0; i < kTensors; ++i)
      for (int j = 0; j < i; ++j)
        if (data[i] && data[j] && data[i] < data[j] + bytes && data[j] < data[i] + bytes) return true;
    return false;
  }
};

class GroupStep {
 public:
  GroupStep(std::string_view kernel, Span<PyObject*> buffer_names, Span<PyObject*> scalar_names, const Object& advance)
      : single_(kernel_named<float>(kernel)),
        double_(kernel_named<double>(kernel)),
        buffer_names_(buffer_names),
        scalar_names_(scalar_names),
        advance_(advance) {
    require<ValueError>(buffer_names.size() <= kMaxBuffers && scalar_names.size() <= kMaxScalars,
                        "too many state entries for a fused step");
  }

  void reserve(int64_t count) { jobs_.reserve(count); }

  // Queues the parameter's update, unless it needs the plain rule: then nothing has changed.
  bool add(const Tensor& param, PyObject* states) {
    if (!is_plain(param.ptr()) || !is_plain(param->grad.ptr()) || !is_laid_out_like(param->grad, param)) return false;
    if (!param.is_contiguous() && !is_dense(param.sizes(), param.strides())) return false;
    Job job{.tensors = {param->grad, param},
            .numel = param.numel(),
            .bytes = param.numel() * param.itemsize(),
            .is_double = param.dtype() == DType::Float64,
            .numbers = {}};
    const Object state = Object::borrow(look_up(states, param.ptr()));
    const auto entry = [&](PyObject* name) {
      PyObject* found = state && PyDict_Check(state.ptr()) ? look_up(state.ptr(), name) : nullptr;
      return is_plain(found) ? as_tensor(found) : Tensor();
    };
    for (int64_t i = 0; i < buffer_names_.size(); ++i) {
      if (buffer_names_[i] == Py_None) continue;
      const Tensor& buffer = job.tensors[2 + i] = entry(buffer_names_[i]);
      if (!buffer || !is_laid_out_like(buffer, param)) return false;
    }
    Tensor scalars[kMaxScalars];
    for (int64_t i = 0; i < scalar_names_.size(); ++i) {
      scalars[i] = entry(scalar_names_[i]);
      if (!scalars[i] || scalars[i].numel() != 1) return false;
    }
    locate(job);
    if (job.overlaps_itself() || write_observer) return false;
    job.numbers = advance(state, scalars);
    jobs_.push_back(std::move(job));
    return true;
  }

  // Runs the queued updates, with the result of running them one after another.
  void flush() {
    int64_t total = 0;
    for (Job& job : jobs_) {
      locate(job);
      job.start = std::exchange(total, total + job.numel);
      for (int i = 1; i < Job::kTensors; ++i)
        if (job.tensors[i]) bump_version(job.tensors[i]);
    }
    if (total <= 2 * kGrain) {
      for (const Job& job : jobs_) run(job, 0, job.numel);
    } else {
      run_large(total);
    }
    jobs_.clear();
  }

 private:
  static void locate(Job& job) {
    for (int i = 0; i < Job::kTensors; ++i) job.data[i] = job.tensors[i] ? job.tensors[i].data() : nullptr;
  }

  Scalars read(const Tensor* scalars) const {
    Scalars found;
    for (int64_t i = 0; i < scalar_names_.size(); ++i) {
      found.dtypes[i] = scalars[i].dtype();
      found.values[i] = found.dtypes[i] == DType::Float64 ? *scalars[i].data<double>() : *scalars[i].data<float>();
    }
    return found;
  }

  // Python moves the scalars on and gives the step's numbers. Parameters at the same point share one answer.
  const UpdateNumbers& advance(const Object& state, const Tensor* scalars) {
    const Scalars before = read(scalars);
    if (before_ == before) {
      for (int64_t i = 0; i < scalar_names_.size(); ++i) {
        if (after_.dtypes[i] == DType::Float64)
          *scalars[i].data<double>() = after_.values[i];
        else
          *scalars[i].data<float>() = after_.values[i];
        bump_version(scalars[i]);
      }
      return numbers_;
    }
    const Object answer = Object::take(PySequence_Tuple(call_object(advance_, {state.ptr()}).ptr()));
    double values[sizeof(UpdateNumbers) / sizeof(double)] = {};
    const Span<PyObject*> items = items_of(answer.ptr());
    require<ValueError>(items.size() <= std::ssize(values), "too many numbers for a fused step");
    for (int64_t i = 0; i < items.size(); ++i)
      if ((values[i] = PyFloat_AsDouble(items[i])) == -1 && PyErr_Occurred()) throw PythonError();
    numbers_ = {values[0], values[1], values[2], {}};
    std::copy(values + 3, std::end(values), numbers_.own);
    before_ = before, after_ = read(scalars);
    return numbers_;
  }

  template <class T>
  static void run_as(typename OptimizerKernels<T>::Kernel kernel, const Job& job, int64_t begin, int64_t end) {
    T* runs[Job::kTensors];
    for (int i = 0; i < Job::kTensors; ++i) runs[i] = job.data[i] ? reinterpret_cast<T*>(job.data[i]) + begin : nullptr;
    kernel(runs[1], runs[0], runs + 2, end - begin, job.numbers);
  }

  void run(const Job& job, int64_t begin, int64_t end) const {
    if (job.is_double)
      run_as<double>(double_, job, begin, end);
    else
      run_as<float>(single_, job, begin, end);
  }

  // Whether no two jobs meet in memory, as those of a tied parameter do.
  bool are_independent() const {
    std::vector<std::pair<const char*, const char*>> runs;
    for (const Job& job : jobs_)
      for (const char* data : job.data)
        if (data && job.bytes) runs.emplace_back(data, data + job.bytes);
    std::sort(runs.begin(), runs.end());
    return std::adjacent_find(runs.begin(), runs.end(), [](auto a, auto b) { return b.first < a.second; }) ==
           runs.end();
  }

  void run_large(int64_t total) const {
    TensorList touched;
    for (const Job& job : jobs_) touched.insert(touched.end(), job.tensors, std::end(job.tensors));
    const Unlocked unlocked(total, touched);
    if (num_threads() == 1 || !are_independent()) {
      for (const Job& job : jobs_)
        parallel_for(job.numel, kGrain, [&](int64_t begin, int64_t end) { run(job, begin, end); });
      return;
    }
    // The threads share the elements of all jobs, so that many middling tensors are as quick as one large one.
    parallel_for(total, kGrain, [&](int64_t begin, int64_t end) {
      auto job =
          std::partition_point(jobs_.begin(), jobs_.end(), [&](const Job& j) { return j.start + j.numel <= begin; });
      for (; job != jobs_.end() && job->start < end; ++job)
        run(*job, std::max<int64_t>(begin - job->start, 0), std::min(end - job->start, job->numel));
    });
  }

  const OptimizerKernels<float>::Kernel single_;
  const OptimizerKernels<double>::Kernel double_;
  const Span<PyObject*> buffer_names_, scalar_names_;
  const Object& advance_;
  std::vector<Job> jobs_;
  std::optional<Scalars> before_;
  Scalars after_;
  UpdateNumbers numbers_{};
};

// Steps each parameter that has a gradient, in order: by the kernel where that applies, and else by `plain(param)`.
void fused_step(std::string_view kernel, const Object& params, const Object& states, const Object& buffer_names,
                const Object& scalar_names, const Object& advance, const Object& plain) {
  std::optional<Observation> observation;
  if (is_intercepted(0, kObserved)) observation.emplace(join({"_fused_", kernel, "_"}), Span<PyObject*>());
  const auto as_tuple = [](const Object& items) { return Object::take(PySequence_Tuple(items.ptr())); };
  const Object all = as_tuple(params), buffers = as_tuple(buffer_names), scalars = as_tuple(scalar_names);
  const bool may_fuse = PyDict_Check(states.ptr()) && !thread_state().function_modes;
  GroupStep step(kernel, items_of(buffers.ptr()), items_of(scalars.ptr()), advance);
  step.reserve(items_of(all.ptr()).size());
  for (PyObject* item : items_of(all.ptr())) {
    const Tensor param = from_python<Tensor>(item);
    if (!param->grad || (may_fuse && step.add(param, states.ptr()))) continue;
    step.flush();
    call_object(plain, {item});
  }
  step.flush();
}

// Whether any gradient is one that some optimizers refuse.
bool has_sparse_or_complex_grad(const Object& params) {
  const Object all = Object::take(PySequence_Tuple(params.ptr()));
  return std::ranges::any_of(items_of(all.ptr()), [](PyObject* item) {
    const Tensor grad = from_python<Tensor>(item)->grad;
    return grad && ((grad->traits & kSparse) || is_complex(grad.dtype()));
  });
}

const Family family([] {
  static PyMethodDef functions[] = {
      function("_fused_step",
               [](std::string_view kernel, const Object& params, const Object& states, const Object& buffers,
                  const Object& scalars, const Object& advance,
                  const Object& plain) { fused_step(kernel, params, states, buffers, scalars, advance, plain); }),
      function("_has_sparse_or_complex_grad", [](const Object& params) { return has_sparse_or_complex_grad(params); }),
      {}};
  add_functions(functions);
});

}  // namespace
}  // namespace tt
