// Combining chosen rows of a table, on the calling thread. This is both `embedding_bag` and the product of a sparse
// matrix with a dense one, where each row of the sparse matrix is a bag.
#pragma once

#include <cstdint>

#include "kernels/isa.h"

namespace tt {

// Bag b holds the entries from bounds[b] up to bounds[b + 1], and entry i is scales[i] times row indices[i].
// The bounds must rise within `entries`. The kernels check the indices, and give false at one outside the table.
template <class S>
struct Bags {
  const S* table;
  int64_t rows, width, row_stride;
  const int64_t *bounds, *indices;
  int64_t entries;
  const S* scales;  // null for ones
};

enum class Extreme { largest, smallest, largest_number };  // only the last lets a number beat a later NaN

// S is float or double, or a 16-bit float, which is computed as a float. Results have a row for each bag, of which a
// call writes those from `begin` up to `end`. An empty bag gives zeros.
template <class S>
struct BagKernels {
  bool (*sum)(S* sums, const Bags<S>& bags, int64_t begin, int64_t end);
  // The first of equals wins. If `winners` is not null, it gets each winning entry's number, or −1.
  bool (*extremes)(S* best, int64_t* winners, const Bags<S>& bags, int64_t begin, int64_t end, Extreme extreme);
  // dots[i] is the dot product of rows left_rows[i] and right_rows[i] of two contiguous matrices. Nothing is checked.
  void (*dot_rows)(S* dots, const S* left, const int64_t* left_rows, const S* right, const int64_t* right_rows,
                   int64_t count, int64_t width);

  template <Isa>
  static BagKernels build();
};

}  // namespace tt
