// Element types, sets of them, and the way from a DType to its C++ type.
#pragma once

#include <complex>
#include <type_traits>

#include "base/error.h"
#include "base/half.h"
#include "base/sketching.h"

namespace tt {

// In the order of torchtwin._core.dtypes.ALL.
enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  // The rest can be stored, moved and cast, but kernels are not built for them.
  Complex32,
  UInt16,
  UInt32,
  UInt64,
  Float8E4M3,
  Float8E5M2,
  Float8E4M3Fnuz,
  Float8E5M2Fnuz,
  Float8E8M0,
};
inline constexpr int kKernelDTypes = 12, kDTypes = 21;

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

using DTypeSet = uint32_t;
template <class... D>
constexpr DTypeSet set_of(D... dtypes) {
  return ((DTypeSet{1} << static_cast<int>(dtypes)) | ...);
}
inline constexpr DTypeSet kBool = set_of(DType::Bool);
inline constexpr DTypeSet kIntegers = set_of(DType::UInt8, DType::Int8, DType::Int16, DType::Int32, DType::Int64);
inline constexpr DTypeSet kHalves = set_of(DType::Float16, DType::BFloat16);
inline constexpr DTypeSet kWideFloats = set_of(DType::Float32, DType::Float64);
inline constexpr DTypeSet kFloats = kHalves | kWideFloats;
inline constexpr DTypeSet kComplex = set_of(DType::Complex64, DType::Complex128);
inline constexpr DTypeSet kReals = kIntegers | kFloats;
inline constexpr DTypeSet kInexact = kFloats | kComplex;
inline constexpr DTypeSet kNumbers = kReals | kComplex;
inline constexpr DTypeSet kAll = kBool | kNumbers;
inline constexpr DTypeSet kComplex32 = set_of(DType::Complex32);
inline constexpr DTypeSet kWideUnsigned = set_of(DType::UInt16, DType::UInt32, DType::UInt64);
inline constexpr DTypeSet kFloat8 =
    set_of(DType::Float8E4M3, DType::Float8E5M2, DType::Float8E4M3Fnuz, DType::Float8E5M2Fnuz, DType::Float8E8M0);

constexpr bool is_in(DType dtype, DTypeSet set) { return set & set_of(dtype); }
constexpr bool is_floating(DType dtype) { return is_in(dtype, kFloats | kFloat8); }
constexpr bool is_complex(DType dtype) { return is_in(dtype, kComplex | kComplex32); }
constexpr bool is_inexact(DType dtype) { return is_floating(dtype) || is_complex(dtype); }
constexpr bool is_integer(DType dtype) { return is_in(dtype, kIntegers | kWideUnsigned); }

inline constexpr uint8_t kItemSizes[kDTypes] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 4, 2, 4, 8, 1, 1, 1, 1, 1};
constexpr int64_t itemsize(DType dtype) { return kItemSizes[static_cast<int>(dtype)]; }

// The dtype that arithmetic on `dtype` is done in.
constexpr DType compute_dtype(DType dtype) {
  return is_in(dtype, kHalves | kFloat8) ? DType::Float32 : dtype == DType::Complex32 ? DType::Complex64 : dtype;
}

const char* dtype_name(DType dtype);
DType real_dtype(DType dtype);
DType complex_dtype(DType dtype);
DType promote_types(DType a, DType b);
// Whether a result may be written into `to`: never from a higher category (bool, integer, float, complex).
bool can_cast(DType from, DType to);
DType default_dtype();
void set_default_dtype(DType dtype);

[[noreturn]] void fail_dtype(std::string_view op, DType dtype);
inline void require_dtype(std::string_view op, DType dtype, DTypeSet set) {
  if (!is_in(dtype, set)) fail_dtype(op, dtype);
}

#define TT_KERNEL_DTYPES(X) \
  X(Bool, bool)             \
  X(UInt8, uint8_t)         \
  X(Int8, int8_t)           \
  X(Int16, int16_t)         \
  X(Int32, int32_t)         \
  X(Int64, int64_t)         \
  X(Float16, Half)          \
  X(BFloat16, BFloat16)     \
  X(Float32, float)         \
  X(Float64, double)        \
  X(Complex64, Complex64)   \
  X(Complex128, Complex128)

template <class T>
struct DTypeOf;
#define TT_DTYPE_OF(name, T)                    \
  template <>                                   \
  struct DTypeOf<T> {                           \
    static constexpr DType value = DType::name; \
  };
TT_KERNEL_DTYPES(TT_DTYPE_OF)
#undef TT_DTYPE_OF

template <class T>
inline constexpr DType dtype_of = DTypeOf<T>::value;
template <class T>
inline constexpr bool is_complex_v = std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;
template <class T>
inline constexpr bool is_half_v = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
using Compute = std::conditional_t<is_half_v<T>, float, T>;
template <class T>
using Real = std::conditional_t<std::is_same_v<T, Complex64>, float,
                                std::conditional_t<std::is_same_v<T, Complex128>, double, T>>;

// dispatch<kFloats>("op", dtype, [&]<class T>() { ... }) raises NotImplementedError outside the set.
// A sketch skips the body.
template <DTypeSet set, class Body>
void dispatch(std::string_view op, DType dtype, Body&& body) {
  switch (dtype) {
#define TT_CASE(name, T)                                                                                \
  case DType::name:                                                                                     \
    if constexpr (is_in(DType::name, set)) return sketching() ? void() : body.template operator()<T>(); \
    break;
    TT_KERNEL_DTYPES(TT_CASE)
#undef TT_CASE
    default:
      break;
  }
  fail_dtype(op, dtype);
}

// For kernels that only move elements: T is some type of the dtype's size.
template <class Body>
void dispatch_size(DType dtype, Body&& body) {
  switch (itemsize(dtype)) {
    case 1:
      return body.template operator()<uint8_t>();
    case 2:
      return body.template operator()<uint16_t>();
    case 4:
      return body.template operator()<uint32_t>();
    case 8:
      return body.template operator()<uint64_t>();
    default:
      return body.template operator()<Complex128>();
  }
}

// One element's cast, as Tensor.to does it.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From(0);
  } else if constexpr (is_complex_v<From>) {
    if constexpr (is_complex_v<To>)
      return To(value.real(), value.imag());
    else
      return convert<To>(value.real());
  } else if constexpr (is_complex_v<To>) {
    return To(static_cast<Real<To>>(value));
  } else if constexpr (is_half_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_unsigned_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(static_cast<int64_t>(value));  // so that negative values wrap
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace tt
