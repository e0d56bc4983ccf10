// Matrix products. Each public op checks its ranks and hands over to one recorded product of broadcast stacks.
#include "ops/linalg/products.h"

#include "base/parallel.h"
#include "core/map.h"
#include "kernels/gemm.h"
#include "ops/framework/basic.h"

namespace tt {
namespace {

// How the operands of alpha a b + beta addend are to be read.
struct Terms {
  const char* op;
  const char* node;
  bool transposes_b = false;
  Scalar alpha = 1, beta = 1;
};

// A tensor as a stack of matrices. A vector is one row, or with `flipped` one column.
struct Stack {
  Stack(const Tensor& tensor, bool flipped) {
    const int64_t rank = tensor.dim(), leading = std::max<int64_t>(rank - 2, 0);
    batch = Dims(tensor.sizes().begin(), tensor.sizes().begin() + leading);
    batch_strides = Dims(tensor.strides().begin(), tensor.strides().begin() + leading);
    columns = tensor.sizes().back(), column_stride = tensor.strides().back();
    if (rank > 1) rows = tensor.sizes()[rank - 2], row_stride = tensor.strides()[rank - 2];
    if (flipped) std::swap(rows, columns), std::swap(row_stride, column_stride);
  }

  // Where matrix `number` of the broadcast stack starts.
  int64_t offset(int64_t number, const Dims& broadcast) const {
    int64_t offset = 0;
    for (int64_t d = batch.size() - 1, e = broadcast.size() - 1; d >= 0; number /= broadcast[e--], --d) {
      if (batch[d] != 1) offset += number % broadcast[e] * batch_strides[d];
    }
    return offset;
  }

  Dims batch, batch_strides;
  int64_t rows = 1, columns, row_stride = 1, column_stride;
};

template <class T>
void multiply_stacks(const Gemm<T>& first, const Stack& a, const Stack& b, const Dims& batch, int64_t count) {
  if (count == 1) return gemm(first);
  constexpr double kTaskWork = 1 << 18;
  const double work = 1.0 * (first.m + 4) * (first.n + 16) * (first.k + 4);
  // A few large products share the threads better one at a time.
  const bool in_turn = count < 4 * num_threads() && count % num_threads() && work > 8 * kTaskWork;
  parallel_for(count, in_turn ? count : kTaskWork / work, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Gemm<T> product = first;
      product.a.data += a.offset(i, batch), product.b.data += b.offset(i, batch),
          product.c.data += i * first.m * first.n;
      gemm(product);
    }
  });
}

Tensor compute(const Terms& terms, const Tensor& left, const Tensor& right, const Tensor& addend) {
  const DType dtype = left.dtype(), working = is_inexact(dtype) ? compute_dtype(dtype) : DType::Int64;
  // The kernel widens 16-bit floats itself.
  const DType stored = is_in(dtype, kHalves) ? dtype : working;
  require(right.dtype() == dtype, terms.op, ": both factors need the same dtype, got ", dtype, " and ", right.dtype());
  // PyTorch takes bools where it has nothing to multiply, and nothing to scale.
  const bool is_idle = (!left.numel() || !right.numel()) && left.dim() + right.dim() > 2 && !(addend && addend.numel());
  require_dtype(terms.op, dtype, is_idle ? kNumbers | kBool : kNumbers);
  // A matrix that is only repeated, as vmap repeats a weight, is a single one.
  if (left.dim() == 3 && right.dim() == 3 && right.size(0) > 1 && right.size(0) == left.size(0) && !right.stride(0))
    return compute(terms, left, select(right, 0, 0), addend);
  // Against a single matrix, a whole stack is one tall matrix.
  const bool folds = left.dim() > 2 && right.dim() <= 2;
  const Tensor a = folds ? dense(left, stored) : resolved(to(left, stored)), b = resolved(to(right, stored));
  Stack x(a, false);
  const Stack y(b, terms.transposes_b || b.dim() == 1);
  require(x.columns == y.rows, terms.op, ": shapes ", left.sizes(), " and ", right.sizes(),
          " cannot be multiplied, since their inner sizes are ", x.columns, " and ", y.rows);

  const Dims batch = y.batch.empty() ? x.batch : broadcast_sizes(terms.op, x.batch, y.batch);
  Dims sizes = batch;
  if (a.dim() > 1) sizes.push_back(x.rows);
  if (b.dim() > 1) sizes.push_back(y.columns);
  if (addend) {
    require(addend.dtype() == dtype, terms.op, ": the addend needs the factors' dtype, ", dtype, ", got ",
            addend.dtype());
    require(expands_to(addend.sizes(), sizes), terms.op, ": an addend of shape ", addend.sizes(),
            " does not broadcast to the product's shape ", sizes);
    terms.alpha.require_fits(terms.op, working), terms.beta.require_fits(terms.op, working);
  }
  const Tensor result = empty(sizes, stored);
  if (result.numel() == 0) return to(result, dtype);

  const bool adds = addend && !(terms.beta == 0);
  const bool by_row = adds && b.dim() > 1 && addend.dim() == 1 && addend.numel() == y.columns;
  const Tensor bias = by_row ? dense(addend, stored) : Tensor();
  if (adds && !by_row) copy_elements(result, addend);
  if (folds) x.rows = result.numel() / y.columns, x.row_stride = x.columns, x.column_stride = 1;
  dispatch<kInexact | set_of(DType::Int64)>(terms.op, stored, [&]<class T>() {
    const Gemm<T> first{x.rows,
                        y.columns,
                        terms.alpha == 0 ? 0 : x.columns,
                        {a.data<T>(), x.row_stride, x.column_stride},
                        {b.data<T>(), y.row_stride, y.column_stride},
                        {result.data<T>(), y.columns, 1},
                        terms.alpha.to<Compute<T>>(),
                        adds ? terms.beta.to<Compute<T>>() : Compute<T>{0},
                        bias ? bias.data<T>() : nullptr};
    const int64_t count = result.numel() / (x.rows * y.columns);
    const Unlocked unlocked(result.numel() * (x.columns / 16 + 1), {a, b, result}, bias);
    multiply_stacks(first, x, y, batch, count);
  });
  return to(result, dtype);
}

Tensor scaled(const Tensor& tensor, const Scalar& factor) {
  if (factor == 1) return tensor;
  return tensor * (factor.is_complex() ? Scalar(std::conj(factor.to<Complex128>())) : factor);
}

Tensor flip(const Tensor& tensor) { return transpose(tensor, -1, -2); }

Tensor as_one_matrix(const Tensor& stack) {
  if (stack.dim() == 2) return stack;
  return reshape(stack, {count_elements(Dims(stack.sizes().begin(), stack.sizes().end() - 1)), stack.sizes().back()});
}

Tensor product(const Terms& terms, const Tensor& a, const Tensor& b, const Tensor& addend = {}) {
  if (is_seen(a, b) && !addend)
    return call(a.dim() == 2 && b.dim() == 2 ? "mm" : "matmul", a, terms.transposes_b ? flip(b) : b);
  if (addend && !terms.transposes_b) {  // `linear` has no factors
    // As in PyTorch, only `addmv` holds its factors in half precision.
    const bool widens = a.dtype() == DType::Float16 && std::string_view(terms.op) != "addmv";
    for (const Scalar& factor : {terms.alpha, terms.beta})
      factor.require_fits(terms.op, widens ? DType::Float32 : a.dtype());
  }
  // The node's edges are in PyTorch's order, with an addend first.
  const Tensor operands[] = {addend, a, b};
  const int64_t first = bool(addend), second = first + 1;
  Recording recording(terms.node, Tensors(operands + 1 - first, 2 + first));
  Tensor result = compute(terms, a, b, addend);
  if (!recording) return result;
  const int64_t a_rank = a.dim(), b_rank = b.dim();
  // A gradient laid out like its input can be kept as it is, where another would have to be copied.
  const bool b_by_columns = terms.transposes_b != (b_rank > 1 && b.stride(-2) == 1 && b.stride(-1) != 1);
  return recording.save_for(first, b).save_for(second, a).finish(result, [=](Backward& back) {
    if (first && back.needs(0)) back.give(0, scaled(back.grad(), terms.beta));
    // Alpha comes last, since rounding each term by it would spoil a sum that cancels.
    Tensor grad = back.grad();
    if (b_rank == 1) grad = unsqueeze(grad, -1);
    if (a_rank == 1) grad = unsqueeze(grad, -2);
    if (back.needs(first)) {
      const Tensor right = conj(back.saved(0));
      const Tensor slope = product({"matmul", "MmBackward0", b_rank > 1 && !terms.transposes_b}, grad,
                                   b_rank == 1 ? unsqueeze(right, 0) : right);
      back.give(first, scaled(a_rank == 1 ? squeeze(slope, -2) : slope, terms.alpha));
    }
    if (back.needs(second)) {
      Tensor left = conj(back.saved(1));
      if (a_rank == 1) left = unsqueeze(left, 0);
      if (b_rank <= 2) left = as_one_matrix(left), grad = as_one_matrix(grad);
      const Tensor slope = scaled(b_by_columns ? matmul(flip(grad), left) : matmul(flip(left), grad), terms.alpha);
      back.give(second, b_rank == 1 ? squeeze(slope, -1) : b_by_columns == terms.transposes_b ? slope : flip(slope));
    }
  });
}

void require_ranks(const char* op, const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  require(a.dim() == a_rank && b.dim() == b_rank, op, ": needs factors of ", a_rank, " and ", b_rank,
          " dimensions, got shapes ", a.sizes(), " and ", b.sizes());
  if (a_rank == 3) {
    require(a.size(0) == b.size(0), op, ": needs as many matrices on each side, got ", a.size(0), " and ", b.size(0));
  }
}

Tensor ranked(const Terms& terms, const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank,
              const Tensor& addend = {}) {
  require_ranks(terms.op, a, a_rank, b, b_rank);
  return product(terms, a, b, addend);
}

Tensor mm(const Tensor& a, const Tensor& b) { return ranked({"mm", "MmBackward0"}, a, 2, b, 2); }
Tensor bmm(const Tensor& a, const Tensor& b) { return ranked({"bmm", "BmmBackward0"}, a, 3, b, 3); }
Tensor mv(const Tensor& a, const Tensor& b) { return ranked({"mv", "MvBackward0"}, a, 2, b, 1); }
Tensor dot(const Tensor& a, const Tensor& b) { return ranked({"dot", "DotBackward0"}, a, 1, b, 1); }
Tensor vdot(const Tensor& a, const Tensor& b) { return ranked({"vdot", "VdotBackward0"}, conj(a), 1, b, 1); }

Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  return ranked({"addmm", "AddmmBackward0", false, alpha, beta}, a, 2, b, 2, input);
}

Tensor addmv(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  return ranked({"addmv", "AddmvBackward0", false, alpha, beta}, a, 2, b, 1, input);
}

Tensor baddbmm(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  return ranked({"baddbmm", "BaddbmmBackward0", false, alpha, beta}, a, 3, b, 3, input);
}

// A sum of products is one product, of the left matrices side by side and the right ones stacked.
Tensor addbmm(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {
  require_ranks("addbmm", a, 3, b, 3);
  require(a.size(2) == b.size(1), "addbmm: shapes ", a.sizes(), " and ", b.sizes(), " cannot be multiplied");
  require(a.size(0) || is_inexact(input.dtype()) || !beta.is_inexact() || beta.to<double>() == 0,
          "addbmm: with no batch, a tensor of ", input.dtype(), " cannot be scaled by a floating-point beta");
  const Tensor wide = reshape(transpose(a, 0, 1), {a.size(1), a.size(0) * a.size(2)});
  return product({"addbmm", "AddbmmBackward0", false, alpha, beta}, wide, as_one_matrix(b), input);
}

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other) {
  const int64_t a = input.dim(), b = other.dim();
  require(a && b, "matmul: both factors need a dimension, got shapes ", input.sizes(), " and ", other.sizes());
  const char* node = a > 2 || b > 2 ? "UnsafeViewBackward0"
                     : b == 2       ? "MmBackward0"
                     : a == 2       ? "MvBackward0"
                                    : "DotBackward0";
  return product({"matmul", node}, input, other);
}

Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  require(input.dim() > 0 && (weight.dim() == 1 || weight.dim() == 2),
          "linear: needs an input with a dimension and a weight with one or two, got shapes ", input.sizes(), " and ",
          weight.sizes());
  // For a strided stack or vector PyTorch adds the bias in a step of its own, which shows in rounding and in casting.
  if (bias && input.dim() != 2 && (bias.dtype() != input.dtype() || compute_dtype(input.dtype()) != input.dtype()) &&
      !input.is_contiguous()) {
    return add_(linear(input, weight, {}), bias);
  }
  return product({"linear", bias ? "AddmmBackward0" : "MmBackward0", weight.dim() == 2}, input, weight, bias);
}

static const Family family([] {
  def("matmul(input, other)", matmul, kCommon | kOut).kind("bilinear").alias("linalg.matmul").as_operator("__matmul__");
  def(
      "__rmatmul__(input, other)", [](const Tensor& a, const Tensor& b) { return matmul(b, a); }, kMethod)
      .kind("composite");
  def("mm(input, mat2)", mm, kCommon | kOut).kind("bilinear");
  def("bmm(input, mat2)", bmm, kCommon | kOut).kind("bilinear");
  def("mv(input, vec)", mv, kCommon | kOut).kind("bilinear");
  def("dot(input, tensor)", dot, kCommon | kOut).kind("bilinear");
  def("vdot(input, other)", vdot, kCommon | kOut);
  constexpr uint32_t kAdding = kCommon | kInplace | kOut;
  def("addmm(input, mat1, mat2, *, beta=1, alpha=1)", addmm, kAdding);
  def("addmv(input, mat, vec, *, beta=1, alpha=1)", addmv, kAdding | kInplaceFunction);
  def("baddbmm(input, batch1, batch2, *, beta=1, alpha=1)", baddbmm, kAdding);
  def("addbmm(input, batch1, batch2, *, beta=1, alpha=1)", addbmm, kAdding);
  def("nn.functional.linear(input, weight, bias=None)", linear, kFunction | kOut).kind("bilinear");
});

}  // namespace tt
