// A Python number.
#pragma once

#include "base/dtype.h"

namespace tt {

class Scalar {
 public:
  Scalar() : Scalar(0) {}
  Scalar(bool value) : dtype_(DType::Bool), integer_(value), value_(value) {}
  template <std::integral T>
  Scalar(T value) : dtype_(DType::Int64), integer_(value), value_(static_cast<double>(value)) {
    if (std::is_unsigned_v<T> && integer_ < 0) dtype_ = DType::UInt64;
  }
  Scalar(double value) : dtype_(DType::Float64), value_(value) {}
  Scalar(Complex128 value) : dtype_(DType::Complex128), value_(value) {}

  // Bool, Int64, Float64 or Complex128; UInt64 for an integer past the range of Int64.
  DType dtype() const { return dtype_; }
  // The dtype that a tensor made of this number gets.
  DType natural_dtype() const;
  bool is_bool() const { return dtype_ == DType::Bool; }
  bool is_inexact() const { return tt::is_inexact(dtype_); }
  bool is_complex() const { return dtype_ == DType::Complex128; }
  bool operator==(double other) const { return value_ == other; }

  template <class T>
  T to() const {
    return is_inexact() || dtype_ == DType::UInt64
               ? (std::is_integral_v<T> && !is_inexact() ? convert<T>(integer_) : convert<T>(value_))
               : convert<T>(integer_);
  }
  // Raises unless `dtype` can hold the value, rounding aside.
  void require_fits(std::string_view op, DType dtype) const;

  static Scalar load(const void* element, DType dtype);
  void store(void* element, DType dtype) const;

 private:
  DType dtype_;
  int64_t integer_ = 0;
  Complex128 value_;
};

}  // namespace tt
