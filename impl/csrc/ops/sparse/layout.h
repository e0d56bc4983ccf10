// How a sparse tensor holds its indices.
//
// In the COO layout `sparse_indices` is a dense matrix. A compressed layout has two index tensors, so there it is a
// pattern: a holder whose `sparse_indices` are the compressed indices and whose `sparse_values` are the plain ones.
// Code that copies or frees a tensor therefore treats all layouts alike.
#pragma once

#include "core/tensor.h"

namespace tt {

// In the order of `LAYOUTS` in torchtwin/_core/layouts.py.
enum class Layout { Strided, Coo, Csr, Csc };

inline Layout layout_of(const Tensor& tensor) {
  if (!(tensor->traits & kSparse)) return Layout::Strided;
  const Tensor& pattern = tensor->sparse_indices;
  if (!pattern || !(pattern->traits & kSparse)) return Layout::Coo;
  // As in a coalesced tensor, the entries of CSR lie row after row.
  return pattern->is_coalesced ? Layout::Csr : Layout::Csc;
}

}  // namespace tt
