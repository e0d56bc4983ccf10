// A band is cut in the middle, and each half is solved. In the halves' vectors the whole is then a diagonal matrix plus
// a term of rank one, or for a bidiagonal band a diagonal matrix with one full row. Columns that this term barely
// touches are *deflated*: they are done. The others' values are the roots of a secular equation, and their vectors are
// combinations of the halves'. See Gu and Eisenstat's two papers of 1995, on the symmetric and the bidiagonal case.
#include "kernels/divide_and_conquer.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>
#include <vector>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/gemm.h"
#include "kernels/qr_iteration.h"
#include "kernels/rounding.h"
#include "kernels/secular.h"

namespace tt {
namespace {

constexpr double kEpsilon = 0x1p-53;

// `n` rows from `begin` on. A bidiagonal piece may have one more column. The first half has `cut` rows, or 0 in a leaf.
struct Piece {
  int64_t begin, n, cut;
  bool is_wide;
};

// A merge needs only the first and the last row of each half's right vectors. These are kept apart, in double.
struct Edges {
  double *first, *last;
};

template <class R>
void copy_basis(R* to, int64_t height, const SmallBasis& basis) {
  for (int64_t j = 0; j < basis.rows; ++j) std::copy_n(basis.columns[j], basis.rows, to + j * height);
}

// `edges` is null for a piece that will not be merged.
template <class R>
bool solve_leaf(const BandProblem<R>& problem, const Piece& piece, const Edges* edges) {
  const int64_t begin = piece.begin, n = piece.n, corner = begin * (problem.height + 1);
  SmallBasis left(problem.left ? n : 0), right(problem.right || edges ? n + piece.is_wide : 0);
  double *const d = problem.diagonal + begin, *const e = problem.beside + begin;
  if (!(problem.is_symmetric ? iterate_tridiagonal(n, d, e, right)
                             : iterate_bidiagonal(n, piece.is_wide, d, e, left, right)))
    return false;
  if (problem.left) copy_basis(problem.left + corner, problem.height, left);
  if (problem.right) copy_basis(problem.right + corner, problem.height, right);
  for (int64_t j = 0; edges && j < right.rows; ++j)
    edges->first[begin + j] = right.columns[j][0], edges->last[begin + j] = right.columns[j][right.rows - 1];
  return true;
}

template <class R>
class Merge {
 public:
  Merge(const BandProblem<R>& problem, const Piece& piece, const Edges& edges)
      : is_symmetric_(problem.is_symmetric),
        n_(piece.n),
        columns_(piece.n + piece.is_wide),
        top_(piece.cut + !is_symmetric_),
        height_(problem.height),
        d_(problem.diagonal + piece.begin),
        first_(edges.first + piece.begin),
        last_(edges.last + piece.begin),
        left_(problem.left ? problem.left + piece.begin * (height_ + 1) : nullptr),
        right_(problem.right ? problem.right + piece.begin * (height_ + 1) : nullptr),
        z_(columns_),
        halves_(columns_) {
    const double link = problem.beside[piece.begin + top_ - 1];
    const double upper = is_symmetric_ ? std::sqrt(std::abs(link)) : std::exchange(d_[top_ - 1], 0);
    const double lower = is_symmetric_ ? std::copysign(upper, link) : link;
    for (int64_t j = 0; j < columns_; ++j) {
      z_[j] = j < top_ ? upper * std::exchange(last_[j], 0) : lower * std::exchange(first_[j], 0);
      halves_[j] = j < top_ ? kTop : kBottom;
    }
    if (left_) left_[(top_ - 1) * (height_ + 1)] = 1;
    double largest = std::max(std::abs(link), is_symmetric_ ? 0 : std::abs(upper));
    for (int64_t j = 0; j < n_; ++j) largest = std::max(largest, std::abs(d_[j]));
    // Scaled by an even power of two, so that no square underflows.
    exponent_ = std::ilogb(std::max(largest, 0x1p-1000)) & -2;
    const double factor = std::ldexp(1, -exponent_), z_factor = is_symmetric_ ? std::sqrt(factor) : factor;
    for (int64_t j = 0; j < n_; ++j) d_[j] *= factor;
    for (double& z : z_) z *= z_factor;
    tolerance_ = 4 * kEpsilon * std::max(largest * factor, 1.0);
    weight_ = is_symmetric_ ? upper * z_factor * std::sqrt(2.0) : 1;
  }

  bool run() {
    deflate();
    const bool converged = solve();
    const double factor = std::ldexp(1, exponent_);
    for (int64_t j = 0; j < n_; ++j) d_[j] *= factor;
    return converged;
  }

 private:
  // Which rows of a column may be other than zero. The products skip the rest.
  enum Halves : uint8_t { kTop = 1, kBottom = 2, kBoth = 3 };

  // Turns two columns so that z[from] becomes zero.
  void absorb(int64_t into, int64_t from, bool on_both_sides) {
    const Rotation turn(z_[into], z_[from]);
    z_[into] = turn.length, z_[from] = 0;
    turn.apply(first_ + into, first_ + from, 1), turn.apply(last_ + into, last_ + from, 1);
    if (right_) turn.apply(right_ + into * height_, right_ + from * height_, columns_);
    if (left_ && on_both_sides) turn.apply(left_ + into * height_, left_ + from * height_, n_);
    halves_[into] = halves_[from] = Halves(halves_[into] | halves_[from]);
  }

  void deflate() {
    std::vector<int64_t> order(n_);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) { return d_[i] < d_[j]; });
    kept_.reserve(n_);
    // The cut row of a bidiagonal band has no diagonal element. Its column is the first pole, and always stays.
    const int64_t zero = is_symmetric_ ? -1 : top_ - 1;
    if (!is_symmetric_) kept_.push_back(zero);
    if (columns_ > n_) absorb(zero, n_, false);
    for (const int64_t j : order) {
      if (j == zero) continue;
      if (std::abs(z_[j]) * weight_ <= tolerance_) {
        deflated_.push_back(j);
      } else if (!is_symmetric_ && d_[j] <= tolerance_) {
        absorb(zero, j, false), deflated_.push_back(j);
      } else if (!kept_.empty() && d_[j] - d_[kept_.back()] <= tolerance_) {
        absorb(j, kept_.back(), true), deflated_.push_back(std::exchange(kept_.back(), j));
      } else {
        kept_.push_back(j);
      }
    }
    if (!is_symmetric_ && std::abs(z_[zero]) < tolerance_ / 4) z_[zero] = tolerance_ / 4;
  }

  bool solve() {
    const auto& kernels = tuned<SecularKernels>();
    const int64_t k = kept_.size(), lanes = kernels.lanes, room = round_up(k, lanes);
    if (k == 0) return true;
    const Scratch<double> memory(10 * room);
    const auto array = [&](int64_t i) { return memory.data() + i * room; };
    double *const values = array(0), *const halves = array(1), *const first = array(2), *const last = array(3);
    double *const new_first = array(4), *const new_last = array(5);
    const Secular equation{k, values, halves, array(6), array(7), array(8), array(9)};
    for (int64_t i = 0; i < k; ++i) {
      values[i] = d_[kept_[i]], halves[i] = is_symmetric_ ? 0.5 : values[i];
      equation.z[i] = z_[kept_[i]], first[i] = first_[kept_[i]], last[i] = last_[kept_[i]];
    }
    const auto for_each_group = [&](int64_t cost, auto body) {
      parallel_for(room / lanes, grain_for(cost * k), [&](int64_t begin, int64_t end) {
        for (int64_t group = begin; group < end; ++group) body(group * lanes);
      });
    };
    std::atomic<bool> converged = true;
    for_each_group(32, [&](int64_t j) {
      if (!kernels.find_roots(equation, j)) converged = false;
    });
    if (!converged) return false;
    for_each_group(8, [&](int64_t j) { kernels.fit_weights(equation, j); });

    // The combinations have a row for each kept column: first those in the top rows only, last those in the bottom.
    std::vector<int64_t> places(k);
    int64_t ends[3], place = 0;
    for (int kind = 0; kind < 3; ends[kind++] = place) {
      for (int64_t i = 0; i < k; ++i) {
        if (halves_[kept_[i]] == (kind == 0 ? kTop : kind == 1 ? kBoth : kBottom)) places[i] = place++;
      }
    }
    const Scratch<R> of_left(left_ ? k * room : 0), of_right(right_ ? k * room : 0);
    for_each_group(16, [&](int64_t j) {
      const Scratch<double> vectors(2 * k * lanes);
      double* const images = &vectors[k * lanes];
      kernels.make_vectors(equation, j, vectors.data(), left_ ? images : nullptr);
      kernels.multiply(new_first + j, first, vectors.data(), k),
          kernels.multiply(new_last + j, last, vectors.data(), k);
      const auto keep = [&](R* to, const double* from) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          for (int64_t i = 0; i < k; ++i) to[(j + lane) * k + places[i]] = from[i * lanes + lane];
        }
      };
      if (right_) keep(of_right.data(), vectors.data());
      if (left_) keep(of_left.data(), images);
    });
    if (left_) combine(left_, n_, of_left.data(), places, ends);
    if (right_) combine(right_, columns_, of_right.data(), places, ends);
    for (double* const row : {d_, first_, last_})
      move_deflated([row](int64_t to, int64_t from) { row[to] = row[from]; });
    for (int64_t j = 0; j < k; ++j) {
      const double origin = equation.origin_values[j], offset = equation.offsets[j];
      d_[j] = is_symmetric_ ? origin + offset : std::sqrt(origin * origin + offset);
      first_[j] = new_first[j], last_[j] = new_last[j];
    }
    return true;
  }

  // The new columns take the first places, so deflated ones that are there move to those that kept ones leave free.
  template <class Move>
  void move_deflated(Move move) const {
    const int64_t k = kept_.size();
    auto free = kept_.begin();
    for (const int64_t j : deflated_) {
      if (j >= k) continue;
      while (*free < k) ++free;
      move(*free++, j);
    }
  }

  void combine(R* basis, int64_t rows, const R* combinations, const std::vector<int64_t>& places, const int64_t* ends) {
    const int64_t k = kept_.size();
    const Scratch<R> old(rows * k);
    for (int64_t i = 0; i < k; ++i) std::copy_n(basis + kept_[i] * height_, rows, &old[places[i] * rows]);
    move_deflated([&](int64_t to, int64_t from) { std::copy_n(basis + from * height_, rows, basis + to * height_); });
    const Matrix<const R> a{old.data(), 1, rows}, b{combinations, 1, k};
    const Matrix<R> c{basis, 1, height_};
    gemm<R>({k, top_, ends[1], b.transposed(), a.transposed(), c.transposed()});
    gemm<R>({k, rows - top_, k - ends[0], b.from(ends[0], 0).transposed(), a.from(top_, ends[0]).transposed(),
             c.from(top_, 0).transposed()});
  }

  const bool is_symmetric_;
  const int64_t n_, columns_, top_, height_;
  double *const d_, *const first_, *const last_;
  R *const left_, *const right_;
  std::vector<double> z_;
  std::vector<Halves> halves_;
  std::vector<int64_t> kept_, deflated_;
  int exponent_;
  // Dropping z[j] changes the matrix by about z[j] times the weight, which the tolerance bounds.
  double tolerance_, weight_;
};

// Lists the pieces by their depth, and takes the linking terms out of a symmetric band.
template <class R>
void cut(const BandProblem<R>& problem, Piece piece, size_t depth, std::vector<std::vector<Piece>>& levels) {
  if (levels.size() == depth) levels.emplace_back();
  piece.cut = piece.n > kLargestIterated ? piece.n / 2 : 0;
  levels[depth].push_back(piece);
  if (!piece.cut) return;
  const int64_t middle = piece.begin + piece.cut, skipped = !problem.is_symmetric;
  if (problem.is_symmetric) {
    for (const int64_t i : {middle - 1, middle}) problem.diagonal[i] -= std::abs(problem.beside[middle - 1]);
  }
  cut(problem, {piece.begin, piece.cut, 0, !problem.is_symmetric}, depth + 1, levels);
  cut(problem, {middle + skipped, piece.n - piece.cut - skipped, 0, piece.is_wide}, depth + 1, levels);
}

template <class R>
bool solve_unbroken(const BandProblem<R>& problem, const Piece& whole) {
  if (whole.n <= kLargestIterated) return solve_leaf(problem, whole, nullptr);
  std::vector<std::vector<Piece>> levels;
  cut(problem, whole, 0, levels);
  const Scratch<double> first(problem.n), last(problem.n);
  const Edges edges{first.data(), last.data()};
  std::atomic<bool> converged = true;
  for (auto level = levels.rbegin(); converged && level != levels.rend(); ++level) {
    const int64_t count = level->size();
    parallel_for(count, count < num_threads() ? count : 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Piece& piece = (*level)[i];
        if (!(piece.cut ? Merge<R>(problem, piece, edges).run() : solve_leaf(problem, piece, &edges)))
          converged = false;
      }
    });
  }
  return converged;
}

}  // namespace

// Where the band is broken already, each part is solved at its own scale.
template <class R>
bool divide_and_conquer(const BandProblem<R>& problem) {
  double *const d = problem.diagonal, *const e = problem.beside;
  for (int64_t begin = 0, end; begin < problem.n; begin = end) {
    double largest = std::abs(d[begin]);
    for (end = begin + 1; end < problem.n; ++end) {
      if (std::abs(e[end - 1]) <= kEpsilon * std::min(std::abs(d[end - 1]), std::abs(d[end]))) break;
      largest = std::max({largest, std::abs(d[end]), std::abs(e[end - 1])});
    }
    const double unit = std::ldexp(1, std::ilogb(std::max(largest, 0x1p-1000)));
    for (int64_t i = begin; i < end; ++i) d[i] /= unit;
    for (int64_t i = begin; i + 1 < end; ++i) e[i] /= unit;
    if (!solve_unbroken(problem, {begin, end - begin, 0, false})) return false;
    for (int64_t i = begin; i < end; ++i) d[i] *= unit;
  }
  return true;
}

template bool divide_and_conquer(const BandProblem<float>&);
template bool divide_and_conquer(const BandProblem<double>&);

}  // namespace tt
