#include "plan.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "drivers/filter.h"
#include "problem.h"
#include "runtime/scratch.h"

namespace jaxinterp {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 53;

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product;
  require(!__builtin_mul_overflow(a, b, &product) && product <= kMaxElements, "a size overflows");
  return product;
}

// Takes the numbers of each field in turn.
class Reader {
 public:
  explicit Reader(Call& call) : call_(call) {}

  int64_t next(std::string_view name, int64_t low, int64_t high = kMaxElements) {
    Field* field = find(name);
    if (!field || !field->count) fail(name, "is too short");
    const int64_t value = (--field->count, *field->numbers++);
    if (value < low || value > high) {
      fail(name, "is " + std::to_string(value) + ", which is not from " + std::to_string(low) +
                     " to " + std::to_string(high));
    }
    return value;
  }

  double coefficient() {
    require(call_.coefficient_count-- > 0, "there are too few coefficients");
    return *call_.coefficients++;
  }

  void finish() const {
    require(call_.coefficient_count == 0, "there are too many coefficients");
    for (const Field& field : call_.fields) {
      if (field.count) fail(field.name, "is too long");
    }
  }

  Extent extent() {
    Extent extent;
    extent.size = next("axis_size", 1, kFar / 2);
    extent.origin = next("axis_origin", 0, extent.size);
    extent.boundary = Boundary(next("axis_boundary", 0, int(Boundary::kExtrapolate)));
    extent.period = period_of(extent);
    extent.wraps = next("axis_wraps", 0, extent.period > 0);
    return extent;
  }

  // Starts a form whose unknown is this one of the results. Gives how many points make one sum.
  int64_t begin_form(size_t result) {
    result_ = call_.buffers.size() - call_.results + result;
    loops_.resize(next("loop_count", 0, 64));
    int64_t total = 1, summed = 1, nest = 0;
    for (Loop& loop : loops_) {
      loop = {nest = next("loop_nest", nest, kChannels), next("loop_size", 1)};
      total = checked_product(total, loop.size);
      if (loop.nest == kSummed) summed *= loop.size;
    }
    return summed;
  }

  const Buffer& result() const { return call_.buffers[result_]; }

  // An operand whose core axes take it `reach` elements further.
  Operand operand(bool unknown, int64_t reach = 0) {
    const int64_t inputs = call_.buffers.size() - call_.results;
    const Buffer& buffer =
        call_
            .buffers[next("operand_buffer", unknown ? result_ : 0, unknown ? result_ : inputs - 1)];
    const int64_t offset = next("operand_offset", 0, unknown ? 0 : buffer.elements - 1);
    Operand operand;
    operand.data = static_cast<char*>(buffer.data) + offset * size_of(buffer.dtype);
    operand.end = static_cast<char*>(buffer.data) + buffer.elements * size_of(buffer.dtype);
    operand.dtype = buffer.dtype;
    Walk* walks[] = {&operand.batch, &operand.points, &operand.points, &operand.channels};
    for (const Loop& loop : loops_) {
      const int64_t stride = next("operand_stride", 0);
      reach += checked_product(loop.size, stride) - stride;
      if (!unknown || loop.nest != kSummed) walks[loop.nest]->append(loop.size, stride);
    }
    require(offset + reach < buffer.elements, "an operand is smaller than the plan needs");
    return operand;
  }

 private:
  static constexpr int kSummed = 2, kChannels = 3;  // nests, after the batch and the points
  struct Loop {
    int64_t nest, size;
  };

  static int32_t period_of(const Extent& extent) {
    if (extent.boundary == Boundary::kWrap) return extent.size;
    if (extent.boundary == Boundary::kMirror) return std::max(2 * extent.size - 2, 1);
    return extent.boundary == Boundary::kReflect ? 2 * extent.size : 0;
  }

  Field* find(std::string_view name) {
    for (Field& field : call_.fields) {
      if (field.name == name) return &field;
    }
    return nullptr;
  }

  [[noreturn]] static void fail(std::string_view name, const std::string& what) {
    throw std::invalid_argument("the plan's " + std::string(name) + " " + what);
  }

  Call& call_;
  int64_t result_ = 0;
  std::vector<Loop> loops_;
};

template <typename T>
void read_ramp(Reader& reader, bool unknown_direction, Factor<T>& factor) {
  const int dims = factor.stencil.dims;
  factor.projective = reader.next("ramp_projective", 0, 1);
  factor.moves_ramp =
      reader.next("ramp_directed", 0, unknown_direction && factor.stencil.terms == dims);
  for (int k = 0; k < 3; ++k) {
    if (k < 2) factor.entry_strides[k] = reader.next("ramp_entry_stride", 1);
    factor.ramp.push_back(
        reader.operand(false, (dims + factor.projective - 1) * factor.entry_strides[k]));
  }
  const Dtype dtype = factor.ramp[0].dtype;
  bool alike = dtype == Dtype::kF32 || dtype == Dtype::kF64;
  for (const auto* operands : {&factor.ramp, &factor.coords}) {
    for (const Operand& operand : *operands) alike &= operand.dtype == dtype;
  }
  require(alike, "a ramp and its displacement must all be float32, or all float64");
}

template <typename T>
void read_factor(Reader& reader, bool unknown_grid, bool unknown_direction, Factor<T>& factor) {
  Stencil<T>& stencil = factor.stencil;
  stencil.dims = reader.next("factor_rank", 1, kMaxDims);
  stencil.taps = reader.next("factor_taps", 1, kMaxTaps);
  const bool has_direction = reader.next("factor_has_direction", unknown_direction, 1);
  stencil.directed = has_direction && !unknown_direction;
  stencil.terms = reader.next("factor_terms", 1, has_direction ? kMaxTerms : 1);
  int highest = 0;
  for (int k = 0; k < stencil.terms; ++k) {
    for (int d = 0; d < stencil.dims; ++d) {
      stencil.derivatives[k][d] =
          reader.next("term_derivative", 0, has_direction ? stencil.taps - 1 : 0);
      highest = std::max<int>(highest, stencil.derivatives[k][d]);
    }
  }
  for (int n = 0; n <= highest; ++n) {
    for (int j = 0; j < stencil.taps; ++j) {
      for (int p = 0; p < stencil.taps; ++p) stencil.weights[n][j][p] = reader.coefficient();
    }
  }

  stencil.linear = stencil.taps == 2;
  for (int n = 0; stencil.linear && n <= highest; ++n) {
    constexpr T kLinear[2][2][2] = {{{1, -1}, {0, 1}}, {{-1, 0}, {1, 0}}};
    for (int j = 0; j < 2; ++j)
      stencil.linear &= std::equal(kLinear[n][j], kLinear[n][j] + 2, stencil.weights[n][j]);
  }

  const bool has_nodes = reader.next("factor_has_nodes", 0, stencil.taps == 2);
  const bool has_ramp = reader.next("factor_has_ramp", 0, !has_nodes);
  const bool has_coords = reader.next("factor_has_coords", !has_ramp, 1);
  factor.coords.reserve(stencil.dims);
  int64_t reach = 0, nodes = 1;
  stencil.footprint = 1;
  for (int d = 0; d < stencil.dims; ++d) {
    const int32_t size = (stencil.extents[d] = reader.extent()).size;
    const int64_t stride = factor.strides[d] = reader.next("axis_stride", 1);
    reach += checked_product(size, stride) - stride;
    nodes = checked_product(nodes, size);
    stencil.footprint *= stencil.taps;
    const bool extrapolates = stencil.extents[d].boundary == Boundary::kExtrapolate;
    require(extrapolates ? stencil.taps <= 2 : !has_nodes,
            "only one or two taps extrapolate, and nodes need that");
    if (has_coords) {
      const Dtype dtype = factor.coords.emplace_back(reader.operand(false)).dtype;
      require(dtype == Dtype::kF32 || dtype == Dtype::kF64 || dtype == Dtype::kI32,
              "coordinates must be float32, float64 or int32");
    }
    if (has_nodes)
      require(factor.nodes.emplace_back(reader.operand(false)).dtype == Dtype::kI32,
              "nodes must be int32");
  }
  if (has_ramp) read_ramp(reader, unknown_direction, factor);
  require(stencil.footprint <= kMaxFootprint, "a point has more than 256 taps");
  factor.grid = reader.operand(unknown_grid, reach);
  require(factor.grid.points.last() == 0, "a grid must not vary along the points");
  require(size_of(factor.grid.dtype) <= int{sizeof(T)}, "a grid is wider than the working dtype");
  if (has_direction) {
    factor.term_stride = reader.next("factor_term_stride", 1);
    factor.direction =
        reader.operand(unknown_direction, (factor.direction_size() - 1) * factor.term_stride);
    require(factor.direction.dtype == kDtypeOf<T>, "a direction must have the working dtype");
  }
}

// A single tap copies integers of a float's size exactly, as if they were floats.
template <typename T>
void copy_as_floats(Problem<T>& problem) {
  Factor<T>& factor = problem.factors[0];
  if (factor.stencil.taps > 1 || factor.grid.dtype != problem.values.dtype) return;
  if (size_of(factor.grid.dtype) != sizeof(T)) return;
  factor.grid.dtype = problem.values.dtype = problem.cval.dtype = kDtypeOf<T>;
}

template <typename T>
void read_form(Reader& reader, const Call& call, const Microkernels<T>& kernels, size_t number,
               Problem<T>& problem) {
  problem.instruction_set = call.instruction_set, problem.kernels = &kernels,
  problem.pool = call.pool;
  const Kind kind = problem.kind = Kind(reader.next("kind", 0, int(Kind::kContract)));
  problem.summed = reader.begin_form(number);
  problem.values = reader.operand(kind == Kind::kGather);
  require(size_of(problem.values.dtype) <= int{sizeof(T)},
          "the values are wider than the working dtype");
  problem.factors.resize(reader.next("factor_count", 1, 6));
  problem.adds = reader.next("adds", 0, kind == Kind::kGather);
  const Factor<T>& primary = problem.primary();
  for (Factor<T>& factor : problem.factors) {
    const bool first = &factor == &primary;
    read_factor(reader, first && kind == Kind::kScatter, first && kind == Kind::kContract, factor);
    factor.stencil.exact = reader.result().dtype >= Dtype::kI8;
    factor.stencil.weighted = false;
    const Stencil<T>&own = factor.stencil, &other = primary.stencil;
    require(!problem.adds || (own.dims == other.dims && own.taps == other.taps &&
                              std::equal(own.extents, own.extents + own.dims, other.extents,
                                         [](Extent a, Extent b) { return a.period == b.period; })),
            "lookups that are added must have the same points");
  }
  if (reader.next("has_weights", 0, 1)) {
    const Operand weights = reader.operand(false);
    require(weights.dtype == kDtypeOf<T>, "weights must have the working dtype");
    for (size_t f = 0; f < (problem.adds ? problem.factors.size() : 1); ++f) {
      problem.factors[f].weights = weights, problem.factors[f].stencil.weighted = true;
    }
  }
  const bool plain =
      kind == Kind::kGather && problem.factors.size() == 1 && !primary.stencil.directed;
  if (reader.next("has_cval", 0, plain)) {
    const Operand& cval = problem.cval = reader.operand(false);
    require(size_of(cval.dtype) == sizeof(T) && !cval.batch.last() && !cval.points.last(),
            "cval must have the working dtype, and vary along the channels alone");
  }
  if (plain) copy_as_floats(problem);

  const bool scatters = kind == Kind::kScatter, across = !scatters && problem.sums_channels();
  const Operand& result = scatters                ? primary.grid
                          : kind == Kind::kGather ? problem.values
                                                  : primary.direction;
  require(result.dtype == kDtypeOf<T> || (size_of(result.dtype) <= 2 && !across),
          "the result must have the working dtype, or one of up to 16 bits");
  require(!scatters || problem.summed == 1, "a scatter sums over all of its points");
  const int64_t each = scatters ? primary.node_count() : result.points.count();
  const int64_t entries = kind == Kind::kContract ? primary.direction_size()
                          : across                ? 1
                                                  : problem.channels();
  require(
      checked_product(checked_product(each, entries), problem.batch()) == reader.result().elements,
      "the result's size does not match the plan");
}

// One form, or a scatter and then a contract.
template <typename T>
void evaluate_form(Reader& reader, const Call& call, const Microkernels<T>& kernels) {
  Problem<T> problem, other;
  read_form(reader, call, kernels, 0, problem);
  const bool paired = call.results == 2;
  if (paired) read_form(reader, call, kernels, 1, other);
  reader.finish();
  if (problem.kind != Kind::kScatter && !paired) return sample(problem);
  require(!paired || (problem.kind == Kind::kScatter && other.kind == Kind::kContract),
          "a pair is a scatter and a contract");
  // Mapped axes can leave the two with their loops in different nests.
  const bool alike =
      paired && other.batch() == problem.batch() && other.points() == problem.points();
  scatter(problem, alike ? &other : nullptr);
  if (paired && !alike) sample(other);
}

template <typename T>
void evaluate_filter(Reader& reader, const Call& call, const Microkernels<T>& kernels) {
  Filter plan;
  plan.outer = reader.next("outer_size", 1);
  plan.inner = reader.next("inner_size", 1);
  plan.extent = reader.extent();
  plan.reach = reader.next("reach", 1, 256);
  plan.scale_ends = reader.next("scale_ends", 0, 1);
  plan.poles.resize(reader.next("poles", 1, 2));
  plan.response.resize(2 * plan.reach + 1);
  for (double& pole : plan.poles) pole = reader.coefficient();
  for (double& weight : plan.response) weight = reader.coefficient();
  reader.finish();
  require(plan.extent.period > 0, "the filter's boundary must be periodic");
  require(call.buffers.size() == 2, "the filter takes one operand");
  const int64_t elements =
      checked_product(checked_product(plan.outer, plan.inner), plan.extent.size);
  for (const Buffer& buffer : call.buffers) {
    require(buffer.dtype == kDtypeOf<T> && buffer.elements == elements,
            "an operand's dtype or size does not match the plan");
  }
  filter(plan, static_cast<T*>(call.buffers[0].data), static_cast<T*>(call.buffers[1].data),
         kernels, *call.pool);
}

template <typename F>
void with_microkernels(Call& call, F evaluate) {
  require(call.results == 1 || call.results == 2, "there must be one result or two");
  for (auto result = call.buffers.end() - call.results; result != call.buffers.end(); ++result) {
    advise_huge_pages(result->data, result->elements * size_of(result->dtype));
  }
  Reader reader(call);
  reader.next("float64", 0, 1) ? evaluate(reader, call.instruction_set->f64)
                               : evaluate(reader, call.instruction_set->f32);
}

}  // namespace

void evaluate_form(Call call) {
  with_microkernels(
      call, [&](Reader& reader, const auto& kernels) { evaluate_form(reader, call, kernels); });
}

void evaluate_filter(Call call) {
  with_microkernels(
      call, [&](Reader& reader, const auto& kernels) { evaluate_filter(reader, call, kernels); });
}

}  // namespace jaxinterp
