#include "base/dtype.h"

namespace tt {
namespace {

DType the_default_dtype = DType::Float32;

int category(DType dtype) { return is_complex(dtype) ? 3 : is_floating(dtype) ? 2 : dtype != DType::Bool; }

}  // namespace

const char* dtype_name(DType dtype) {
  static constexpr const char* names[kDTypes] = {
      "bool",     "uint8",   "int8",          "int16",       "int32",           "int64",           "float16",
      "bfloat16", "float32", "float64",       "complex64",   "complex128",      "complex32",       "uint16",
      "uint32",   "uint64",  "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"};
  return names[static_cast<int>(dtype)];
}

DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex128 ? DType::Float64 : dtype == DType::Complex64 ? DType::Float32 : DType::Float16;
}

DType complex_dtype(DType dtype) {
  if (is_complex(dtype)) return dtype;
  return dtype == DType::Float64 ? DType::Complex128 : dtype == DType::Float16 ? DType::Complex32 : DType::Complex64;
}

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (category(a) < category(b)) std::swap(a, b);
  const DTypeSet both = set_of(a, b);
  require(!(both & kFloat8) && (!(both & kWideUnsigned) || is_floating(a)), "promote_types: ", a, " and ", b,
          " have no common dtype; cast one of them");
  if (is_complex(a)) return is_inexact(b) ? complex_dtype(promote_types(real_dtype(a), real_dtype(b))) : a;
  if (category(a) > category(b)) return a;
  if (itemsize(a) != itemsize(b)) return itemsize(a) > itemsize(b) ? a : b;
  return is_floating(a) ? DType::Float32 : DType::Int16;
}

bool can_cast(DType from, DType to) { return category(from) <= category(to); }

DType default_dtype() { return the_default_dtype; }

void set_default_dtype(DType dtype) {
  require<TypeError>(is_in(dtype, kFloats), "set_default_dtype: expected a floating-point dtype, got ", dtype);
  the_default_dtype = dtype;
}

void fail_dtype(std::string_view op, DType dtype) { fail<NotImplementedError>(op, ": not defined for ", dtype); }

}  // namespace tt
