// QR, Hermitian eigenvalues and singular values of stacks of matrices. torchtwin/_ops/linalg adds the public forms and
// derivatives. Results are in column-major order, as PyTorch's are, and those that are not wanted have no columns.
#include "kernels/decompositions.h"

#include "ops/framework/basic.h"
#include "ops/linalg/stack.h"

namespace tt {
namespace {

constexpr DTypeSet kFactorable = kWideFloats | kComplex;
// What the smallest matrix costs, in the units of Stack::each.
constexpr int64_t kOverhead = 1024;

template <class T>
void fill_with_identities(const Tensor& matrices) {
  const int64_t rows = matrices.size(-2), size = rows * matrices.size(-1);
  T* const data = matrices.data<T>();
  for (int64_t i = 0; i < matrices.numel(); ++i) data[i] = i % size % (rows + 1) == 0;
}

TensorList qr(const Tensor& input, bool complete, bool with_q) {
  const Stack stack(input);
  const int64_t m = stack.rows, n = stack.columns, inner = complete ? m : std::min(m, n), width = with_q ? inner : 0;
  const Tensor q = stack.matrices(m, width, input.dtype()), r = stack.matrices(inner, n, input.dtype());
  dispatch<kFactorable>("linalg.qr", input.dtype(), [&]<class T>() {
    if (!input.numel()) return fill_with_identities<T>(q);
    const T* const from = input.data<T>();
    T *const qs = q.data<T>(), *const rs = r.data<T>();
    Unlocked unlocked(input.numel() * inner, {input, q, r});
    const auto solve = [&](int64_t i) {
      Decompositions<T>::qr(m, n, stack.at(from, i), qs + i * m * width, width, rs + i * inner * n, inner);
    };
    stack.each(solve, kOverhead);
  });
  return {q, r};
}

TensorList packed_qr(const Tensor& input) {
  const Stack stack(input);
  const int64_t m = stack.rows, n = stack.columns, order = std::min(m, n);
  const Tensor packed = stack.matrices(m, n, input.dtype()), taus = empty(stack.vectors(order), input.dtype());
  dispatch<kFactorable>("geqrf", input.dtype(), [&]<class T>() {
    if (!input.numel()) return;
    const T* const from = input.data<T>();
    T *const to = packed.data<T>(), *const scales = taus.data<T>();
    Unlocked unlocked(input.numel() * order, {input, packed, taus});
    const auto solve = [&](int64_t i) {
      Decompositions<T>::packed_qr(m, n, stack.at(from, i), to + i * m * n, scales + i * order);
    };
    stack.each(solve, kOverhead);
  });
  return {packed, taus};
}

// The last result has each matrix's Outcome.
TensorList eigh(const Tensor& input, bool upper, bool with_vectors) {
  const Stack stack(input);
  const int64_t n = stack.rows;
  require(stack.columns == n, "linalg.eigh: needs square matrices, got shape ", input.sizes());
  const Tensor values = empty(stack.vectors(n), real_dtype(input.dtype())), outcomes = zeros(stack.batch, DType::Int32);
  const Tensor vectors = stack.matrices(n, with_vectors ? n : 0, input.dtype());
  dispatch<kFactorable>("linalg.eigh", input.dtype(), [&]<class T>() {
    if (!input.numel()) return;
    const T* const from = input.data<T>();
    T* const bases = vectors.data<T>();
    Real<T>* const spectra = values.data<Real<T>>();
    int32_t* const codes = outcomes.data<int32_t>();
    Unlocked unlocked(input.numel() * n, {input, values, vectors, outcomes});
    const auto solve = [&](int64_t i) {
      T* const basis = with_vectors ? bases + i * n * n : nullptr;
      codes[i] = static_cast<int32_t>(Decompositions<T>::eigh(n, stack.at(from, i), upper, spectra + i * n, basis));
    };
    stack.each(solve, kOverhead);
  });
  return {values, vectors, outcomes};
}

TensorList svd(const Tensor& input, bool full, bool with_vectors) {
  const Stack stack(input);
  const int64_t m = stack.rows, n = stack.columns, order = std::min(m, n);
  const int64_t width = !with_vectors ? 0 : full ? m : order, height = !with_vectors ? 0 : full ? n : order;
  const Tensor u = stack.matrices(m, width, input.dtype()), vh = stack.matrices(height, n, input.dtype());
  const Tensor values = empty(stack.vectors(order), real_dtype(input.dtype()));
  const Tensor outcomes = zeros(stack.batch, DType::Int32);
  dispatch<kFactorable>("linalg.svd", input.dtype(), [&]<class T>() {
    if (!input.numel()) return fill_with_identities<T>(u), fill_with_identities<T>(vh);
    const T* const from = input.data<T>();
    T *const lefts = u.data<T>(), *const rights = vh.data<T>();
    Real<T>* const spectra = values.data<Real<T>>();
    int32_t* const codes = outcomes.data<int32_t>();
    Unlocked unlocked(input.numel() * order, {input, u, values, vh}, outcomes);
    const auto solve = [&](int64_t i) {
      T* const left = with_vectors ? lefts + i * m * width : nullptr;
      T* const right = with_vectors ? rights + i * height * n : nullptr;
      codes[i] =
          static_cast<int32_t>(Decompositions<T>::svd(m, n, stack.at(from, i), full, left, spectra + i * order, right));
    };
    stack.each(solve, kOverhead);
  });
  return {u, values, vh, outcomes};
}

const Family family([] {
  def("_qr(input, complete, with_q)", qr, kFunction).kind("matrices");
  def("_packed_qr(input)", packed_qr, kFunction).kind("matrices");
  def("_eigh(input, upper, with_vectors)", eigh, kFunction).kind("matrices");
  def("_svd(input, full, with_vectors)", svd, kFunction).kind("matrices");
});

}  // namespace
}  // namespace tt
