// Fourier transforms over some dimensions. torchtwin/_ops/signal/fourier.py adds the public forms and derivatives.
#include "kernels/fourier.h"

#include <cmath>

#include "base/parallel.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

// A transform of n points is divided by 1, √n or n.
double scale_of(int64_t scaling, double points) {
  return scaling == 0 ? 1 : 1 / (scaling == 1 ? std::sqrt(points) : points);
}

// PyTorch's order in memory: the batch, then the transformed dimensions, each as in the input, but `last` at the end.
Tensor empty_result(const Tensor& input, const Dims& sizes, DType dtype, const Dims& dims, int64_t last = -1) {
  const auto place = [&](int64_t d) {
    return std::tuple(d == last, std::ranges::count(dims, d), -input.strides()[d], d);
  };
  Dims strides(sizes.size());
  for (int64_t d = 0; d < input.dim(); ++d) {
    strides[d] = 1;
    for (int64_t other = 0; other < input.dim(); ++other) {
      if (place(other) > place(d)) strides[d] *= std::max<int64_t>(sizes[other], 1);
    }
  }
  return empty_strided(sizes, strides, dtype);
}

Dims checked_dims(const Tensor& input, const Dims& dims) {
  require_dtype("fft", input.dtype(), kWideFloats | kComplex);
  require(input.dim() && dims.size(), "fft: needs a dimension to transform, got shape ", input.sizes());
  const Dims wrapped = wrap_dims("fft", dims, input.dim());
  for (const int64_t dim : wrapped) require(input.size(dim) > 0, "fft: a transform needs at least one point");
  return wrapped;
}

void transform(Fourier kind, const Tensor& result, const Tensor& input, int64_t dim, int64_t n, double scale) {
  dispatch<kWideFloats>("fft", real_dtype(input.dtype()), [&]<class T>() {
    if (!result.numel()) return;
    const int64_t from_parts = 1 + is_complex(input.dtype()), to_parts = 1 + is_complex(result.dtype());
    const auto axis = [&](int64_t d, int64_t size) {
      return FourierAxis{size, input.strides()[d] * from_parts, result.strides()[d] * to_parts};
    };
    std::vector<FourierAxis> batch;
    for (int64_t d = 0; d < input.dim(); ++d) {
      if (d != dim) batch.push_back(axis(d, input.sizes()[d]));
    }
    const FourierAxis along = axis(dim, n);
    const T* const from = input.data<T>();
    T* const to = result.data<T>();
    Unlocked unlocked(result.numel(), {input, result});
    fourier<T>(kind, to, from, along, std::move(batch), scale);
  });
}

double points_of(const Tensor& input, const Dims& dims) {
  double points = 1;
  for (const int64_t dim : dims) points *= input.size(dim);
  return points;
}

// Fills in the negative frequencies of contiguous spectra of real signals. The inverse transform is the conjugate.
void complete_spectra(const Tensor& spectra, int64_t n, bool forward) {
  dispatch<kWideFloats>("fft", real_dtype(spectra.dtype()), [&]<class T>() {
    T* const first = spectra.data<T>();
    const T sign = forward ? 1 : -1;
    const int64_t count = spectra.numel() / n;
    Unlocked unlocked(spectra.numel(), {spectra});
    parallel_for(count, grain_for(n), [=](int64_t begin, int64_t end) {
      for (T* bins = first + 2 * n * begin; bins < first + 2 * n * end; bins += 2 * n) {
        for (int64_t k = 1; k < (n + 1) / 2; ++k) {
          bins[2 * k + 1] *= sign;
          bins[2 * (n - k)] = bins[2 * k], bins[2 * (n - k) + 1] = -bins[2 * k + 1];
        }
      }
    });
  });
}

// A real input is taken as complex.
Tensor complex_to_complex(const Tensor& input, const Dims& given_dims, int64_t scaling, bool forward) {
  NoGrad unrecorded;
  Dims dims = checked_dims(input, given_dims);
  const Tensor result = empty_result(input, input.sizes(), complex_dtype(input.dtype()), dims);
  const double scale = scale_of(scaling, points_of(input, dims));
  if (!is_complex(input.dtype()) && dims.size() == 1) {
    transform(Fourier::from_real, result, input, dims[0], input.size(dims[0]), scale);
    complete_spectra(result, input.size(dims[0]), forward);
    return result;
  }
  Tensor source = to(input, result.dtype());
  std::ranges::sort(dims, {}, [&](int64_t dim) { return result.stride(dim); });
  for (const int64_t dim : dims) {
    const Fourier kind = forward ? Fourier::forward : Fourier::inverse;
    transform(kind, result, std::exchange(source, result), dim, result.size(dim), dim == dims.back() ? scale : 1);
  }
  return result;
}

Tensor real_to_complex(const Tensor& input, const Dims& given_dims, int64_t scaling) {
  require_dtype("rfft", input.dtype(), kWideFloats);
  const Dims dims = checked_dims(input, given_dims);
  const int64_t last = dims.back();
  Dims sizes = input.sizes();
  sizes[last] = sizes[last] / 2 + 1;
  const Tensor result = empty_result(input, sizes, complex_dtype(input.dtype()), dims, last);
  transform(Fourier::from_real, result, input, last, input.size(last), scale_of(scaling, points_of(input, dims)));
  for (const int64_t dim : dims) {
    if (dim != last) transform(Fourier::forward, result, result, dim, sizes[dim], 1);
  }
  return result;
}

Tensor complex_to_real(const Tensor& input, int64_t dim, int64_t scaling, int64_t size) {
  require_dtype("irfft", input.dtype(), kComplex);
  dim = checked_dims(input, {dim})[0];
  require(size > 0 && input.size(dim) > size / 2, "irfft: ", input.size(dim), " bins cannot give ", size, " points");
  Dims sizes = input.sizes();
  sizes[dim] = size;
  const Tensor result = empty_result(input, sizes, real_dtype(input.dtype()), {dim});
  transform(Fourier::to_real, result, input, dim, size, scale_of(scaling, size));
  return result;
}

const Family family([] {
  def("_fft_c2c(input, dims, scaling, forward)", complex_to_complex, kFunction).kind("along linear");
  def("_fft_r2c(input, dims, scaling)", real_to_complex, kFunction).kind("along linear");
  def("_fft_c2r(input, dim, scaling, size)", complex_to_real, kFunction).kind("along linear");
});

}  // namespace
}  // namespace tt
