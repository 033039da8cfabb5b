#include "plan.h"

#include <cmath>
#include <stdexcept>
#include <string>

#include "drivers/filter.h"
#include "drivers/panels.h"
#include "problem.h"
#include "runtime/scratch.h"

namespace jaxinterp {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 56;

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product;
  require(!__builtin_mul_overflow(a, b, &product) && product <= kMaxElements, "a size overflows");
  return product;
}

class Reader {
 public:
  explicit Reader(const Call& call) : call_(call) {}

  int64_t next(const char* what, int64_t low, int64_t high = kMaxElements) {
    require(position_ < call_.plan_size, "the plan is too short");
    const int64_t value = call_.plan[position_++];
    if (value >= low && value <= high) return value;
    throw std::invalid_argument(std::string(what) + " is " + std::to_string(value) +
                                ", which is not from " + std::to_string(low) + " to " +
                                std::to_string(high));
  }

  double constant() {
    require(constants_read_ < call_.constants_size, "there are too few constants");
    return call_.constants[constants_read_++];
  }

  void finish() const {
    require(position_ == call_.plan_size && constants_read_ == call_.constants_size,
            "the plan is too long");
  }

  Extent extent() {
    Extent extent;
    extent.size = next("an axis's size", 1, kFar / 2);
    extent.origin = next("an axis's origin", 0, extent.size);
    extent.boundary = Boundary(next("a boundary", 0, int(Boundary::kReflect)));
    const int32_t periods[] = {0, 0, extent.size, std::max(2 * extent.size - 2, 1),
                               2 * extent.size};
    extent.period = periods[int(extent.boundary)];
    return extent;
  }

  void nests() {
    int64_t total = 1;
    for (std::vector<int64_t>& sizes : nests_) {
      sizes.resize(next("the depth of a nest", 0, 64));
      for (int64_t& size : sizes) total = checked_product(total, size = next("a loop's size", 1));
    }
  }

  // An operand whose core axes take it `reach` elements further.
  Operand operand(bool unknown, int64_t reach = 0) {
    const int64_t result = call_.buffers.size() - 1;
    const Buffer& buffer =
        call_.buffers[next("a buffer's number", unknown ? result : 0, result - !unknown)];
    const int64_t offset = next("an operand's offset", 0, buffer.elements - 1);
    Operand operand;
    operand.data = static_cast<char*>(buffer.data) + offset * size_of(buffer.dtype);
    operand.dtype = buffer.dtype;
    Walk* walks[] = {&operand.batch, &operand.points, &operand.channels};
    for (int nest = 0; nest < 3; ++nest) {
      for (int64_t size : nests_[nest]) {
        const int64_t stride = next("a stride", 0);
        reach += checked_product(size, stride) - stride;
        walks[nest]->append(size, stride);
      }
    }
    require(offset + reach < buffer.elements, "an operand is smaller than the plan needs");
    return operand;
  }

 private:
  const Call& call_;
  size_t position_ = 0, constants_read_ = 0;
  std::vector<int64_t> nests_[3];
};

template <typename T>
Factor<T> read_factor(Reader& reader, bool unknown_grid, bool unknown_direction) {
  Factor<T> factor;
  Stencil<T>& stencil = factor.stencil;
  stencil.dims = reader.next("the number of interpolated axes", 1, kMaxDims);
  stencil.taps = reader.next("the number of taps", 1, kMaxTaps);
  const bool has_direction = reader.next("the direction flag", unknown_direction, stencil.taps > 1);
  stencil.directed = has_direction && !unknown_direction;
  stencil.terms = reader.next("the number of terms", 1, has_direction ? kMaxTerms : 1);
  int highest = 0;
  for (int k = 0; k < stencil.terms; ++k) {
    for (int d = 0; d < stencil.dims; ++d) {
      stencil.derivatives[k][d] = reader.next("a derivative", 0, stencil.taps - 1);
      highest = std::max<int>(highest, stencil.derivatives[k][d]);
    }
  }
  for (int n = 0; n <= highest; ++n) {
    for (int j = 0; j < stencil.taps; ++j) {
      for (int p = 0; p < stencil.taps; ++p) stencil.weights[n][j][p] = reader.constant();
    }
  }
  stencil.lost = reader.constant();

  int64_t reach = 0, cells = 1;
  for (int d = 0; d < stencil.dims; ++d) {
    const int32_t size = (stencil.extents[d] = reader.extent()).size;
    const int64_t stride = reader.next("a grid's stride", 1);
    factor.window.low[d] = 0, factor.window.size[d] = size;
    factor.window.stride[d] = size > 1 ? stride : 1;
    reach += checked_product(size, stride) - stride;
    cells = checked_product(cells, size);
    const Dtype dtype = (factor.coords[d] = reader.operand(false)).dtype;
    require(dtype == Dtype::kF32 || dtype == Dtype::kF64 || dtype == Dtype::kI32,
            "coordinates must be float32, float64 or int32");
  }
  factor.grid = reader.operand(unknown_grid, reach);
  require(factor.grid.points.last() == 0, "a grid must not vary along the points");
  if (has_direction) {
    factor.term_stride = reader.next("a direction's stride", 1);
    factor.direction = reader.operand(unknown_direction, (stencil.terms - 1) * factor.term_stride);
    require(factor.direction.dtype == kDtypeOf<T>, "a direction must have the result's dtype");
  }
  return factor;
}

template <typename T>
void solve_form(const Call& call, const Leaves<T>& leaves) {
  Reader reader(call);
  Problem<T> problem;
  problem.leaves = &leaves, problem.pool = call.pool;
  const Kind kind = problem.kind = Kind(reader.next("the kind of call", 0, int(Kind::kContract)));
  reader.nests();
  problem.values = reader.operand(kind == Kind::kGather);
  require(problem.values.dtype == kDtypeOf<T>, "values must have the result's dtype");
  const int factors = reader.next("the number of factors", 1, 6);
  for (int f = 0; f < factors; ++f) {
    problem.factors.push_back(
        read_factor<T>(reader, !f && kind == Kind::kScatter, !f && kind == Kind::kContract));
    const Factor<T>& factor = problem.factors.back();
    require(factors == 1 ||
                (factor.grid.dtype == kDtypeOf<T> && factor.cells() < INT32_MAX / kMaxLanes),
            "the grids of a product must have the result's dtype and fewer than 2**27 cells");
  }
  const Factor<T>& subject = problem.subject();
  const bool plain = kind == Kind::kGather && factors == 1 && !subject.stencil.directed &&
                     (problem.channels() == 1 || problem.values.channels.last() > 0);
  if (reader.next("the cval flag", 0, plain)) {
    const Operand& cval = problem.cval = reader.operand(false);
    require(size_of(cval.dtype) == sizeof(T) && !cval.batch.last() && !cval.points.last(),
            "cval must have the result's dtype, and vary along the channels alone");
  }
  reader.finish();
  const Operand& result = kind == Kind::kGather    ? problem.values
                          : kind == Kind::kScatter ? subject.grid
                                                   : subject.direction;
  const int64_t core = kind == Kind::kGather    ? 1
                       : kind == Kind::kScatter ? subject.cells()
                                                : subject.stencil.terms;
  const int64_t points = kind == Kind::kScatter ? 1 : problem.points();
  const int64_t channels =
      kind == Kind::kScatter || result.channels.last() ? problem.channels() : 1;
  require(
      checked_product(core, problem.batch() * points * channels) == call.buffers.back().elements,
      "the result's size does not match the plan");
  kind == Kind::kScatter ? scatter(problem) : sample(problem);
}

template <typename T>
void solve_filter(const Call& call, const Leaves<T>& leaves) {
  Reader reader(call);
  Filter plan;
  plan.outer = reader.next("the outer size", 1);
  plan.inner = reader.next("the inner size", 1);
  plan.extent = reader.extent();
  plan.reach = reader.next("the reach", 1, 256);
  plan.scale_ends = reader.next("the scaling flag", 0, 1);
  plan.poles.resize(reader.next("the number of poles", 1, 2));
  for (double& pole : plan.poles) pole = reader.constant();
  reader.finish();
  require(plan.extent.period > 0, "the filter's boundary must be periodic");
  require(call.buffers.size() == 2, "the filter takes one operand");
  const int64_t elements =
      checked_product(checked_product(plan.outer, plan.inner), plan.extent.size);
  for (const Buffer& buffer : call.buffers) {
    require(buffer.dtype == kDtypeOf<T> && buffer.elements == elements,
            "an operand's dtype or size does not match the plan");
  }
  filter(plan, static_cast<const T*>(call.buffers[0].data), static_cast<T*>(call.buffers[1].data),
         leaves, *call.pool);
}

template <typename F>
void with_leaves(const Call& call, F solve) {
  const Buffer& result = call.buffers.back();
  require(result.dtype == Dtype::kF32 || result.dtype == Dtype::kF64,
          "the result must be float32 or float64");
  advise_huge_pages(result.data, result.elements * size_of(result.dtype));
  result.dtype == Dtype::kF32 ? solve(call.instruction_set->f32) : solve(call.instruction_set->f64);
}

}  // namespace

void solve_form(const Call& call) {
  with_leaves(call, [&](const auto& leaves) { solve_form(call, leaves); });
}

void solve_filter(const Call& call) {
  with_leaves(call, [&](const auto& leaves) { solve_filter(call, leaves); });
}

}  // namespace jaxinterp
