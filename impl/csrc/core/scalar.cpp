#include "core/scalar.h"

#include <cfloat>
#include <cmath>
#include <cstring>

#include "kernels/cast.h"

namespace tt {
namespace {

double largest_finite(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::Float8E4M3:
      return 448;
    case DType::Float8E4M3Fnuz:
      return 240;
    case DType::Float8E8M0:
      return 0x1p127;
    case DType::Float8E5M2:
    case DType::Float8E5M2Fnuz:
      return 57344;
    case DType::Float16:
      return 65504;
    case DType::BFloat16:
      return 0x1.fep127;
    case DType::Float32:
      return FLT_MAX;
    default:
      return DBL_MAX;
  }
}

template <class T>
Scalar load_as(const void* element, DType dtype) {
  T value;
  cast_run(&value, dtype_of<T>, 0, element, dtype, 0, 1);
  return value;
}

}  // namespace

DType Scalar::natural_dtype() const {
  return is_complex() ? complex_dtype(default_dtype()) : is_inexact() ? default_dtype() : dtype_;
}

void Scalar::require_fits(std::string_view op, DType dtype) const {
  if (dtype == dtype_ || dtype == DType::Bool) return;
  const double real = value_.real();
  bool fits = tt::is_complex(dtype) || value_.imag() == 0;
  if (tt::is_inexact(dtype)) {
    for (double part : {real, value_.imag()}) fits &= !std::isfinite(part) || std::abs(part) <= largest_finite(dtype);
  } else {
    const bool is_unsigned = is_in(dtype, kWideUnsigned | set_of(DType::UInt8));
    const double span = std::ldexp(1.0, 8 * itemsize(dtype) - !is_unsigned);
    // A negative integer wraps into an unsigned dtype; a negative float does not.
    const double lowest = !is_unsigned ? -span : is_inexact() ? 0 : 1 - span;
    fits &= real >= lowest && real <= span - 1 && dtype_ != DType::UInt64;
  }
  require(fits, op, ": the value ", real, value_.imag() != 0 ? " with its imaginary part" : "", " does not fit ",
          dtype);
}

Scalar Scalar::load(const void* element, DType dtype) {
  if (dtype == DType::Bool) return *static_cast<const uint8_t*>(element) != 0;
  if (dtype == DType::UInt64) return static_cast<uint64_t>(load_as<int64_t>(element, dtype).integer_);
  if (is_integer(dtype)) return load_as<int64_t>(element, dtype);
  return is_floating(dtype) ? load_as<double>(element, dtype) : load_as<Complex128>(element, dtype);
}

void Scalar::store(void* element, DType dtype) const {
  const bool flag = integer_;
  const void* source = is_inexact() ? static_cast<const void*>(&value_) : &integer_;
  cast_run(element, dtype, 0, is_bool() ? &flag : source, dtype_, 0, 1);
}

}  // namespace tt
