// What a block needs to know of each point, as arrays that it can read side by side.
//
// A factor's *fields* are its coordinates along each axis, and then any nodes, directions and
// weights, in that order.
#pragma once

#include <algorithm>
#include <type_traits>

#include "drivers/transfer.h"
#include "problem.h"

namespace jaxinterp {

constexpr int kMaxFields = 2 * kMaxDims + kMaxTerms + 1;

// Consecutive points of one batch item.
struct Points {
  int64_t item, first;
  int count;
};

// Calls `visit(field, operand, offset)`. The operand is null for a ramp without a displacement.
template <typename T, typename F>
void for_each_field(const Factor<T>& factor, F visit) {
  int field = 0;
  for (int d = 0; d < factor.stencil.dims; ++d)
    visit(field++, factor.coords.empty() ? nullptr : &factor.coords[d], 0);
  for (const Operand& nodes : factor.nodes) visit(field++, &nodes, 0);
  for (int k = 0; factor.stencil.directed && k < factor.stencil.terms; ++k) {
    visit(field++, &factor.direction, k * factor.term_stride);
  }
  if (factor.stencil.weighted) visit(field++, &factor.weights, 0);
}

template <typename T>
int field_bytes(const Factor<T>& factor, const Operand* operand) {
  return size_of(operand ? operand->dtype : factor.ramp[0].dtype);
}

template <typename T>
class FieldReader {
 public:
  explicit FieldReader(const Problem<T>& problem) : problem_(problem) {}

  // Reads all fields, or only those of one axis. They stay valid until the next call.
  const void* const* read(const Factor<T>& factor, Points points, int axis = -1) {
    const int dims = factor.stencil.dims;
    if (!factor.ramp.empty())
      follow_ramp(factor, points, std::max(axis, 0), axis < 0 ? dims : axis + 1);
    for_each_field(factor, [&](int field, const Operand* operand, int64_t offset) {
      if (axis >= 0 && field != axis && (factor.nodes.empty() || field != dims + axis)) return;
      if (operand) {
        fields_[field] = side_by_side(operand->at(points.item, offset), size_of(operand->dtype),
                                      operand->points, points.first, points.count, buffer(field));
      }
      if (field >= dims || factor.ramp.empty()) return;
      with_ramp(factor, [&](auto* planes, const auto& kernels) {
        auto* line = planes + field * kRampPitch;
        if (operand) {
          kernels.accumulate(
              line, ceil_div(points.count, kMaxLanes) * kMaxLanes,
              static_cast<const std::remove_pointer_t<decltype(line)>*>(fields_[field]),
              static_cast<decltype(line)>(buffer(field)));
        }
        fields_[field] = operand ? buffer(field) : line;
      });
    });
    return fields_;
  }

  // The planes that the last read's ramp left, in the working dtype. They are spoilt for all else.
  const T* ramp_planes(const Factor<T>& factor) {
    if (factor.ramp[0].dtype == kDtypeOf<T>) return reinterpret_cast<T*>(ramp_);
    T* const converted = static_cast<T*>(buffer(0));
    with_ramp(factor,
              [&](auto* planes, const auto&) { std::copy_n(planes, kRampElements, converted); });
    return converted;
  }

  void* buffer(int field) { return buffers_ + field * kRampPitch * sizeof(double); }

 private:
  static constexpr int kRampElements = (kDivisorPlane + 1) * kRampPitch;

  template <typename F>
  void with_ramp(const Factor<T>& factor, F f) {
    if (factor.ramp[0].dtype == Dtype::kF32)
      return f(reinterpret_cast<float*>(ramp_), problem_.instruction_set->f32);
    f(reinterpret_cast<double*>(ramp_), problem_.instruction_set->f64);
  }

  void follow_ramp(const Factor<T>& factor, Points points, int first_axis, int end_axis) {
    const auto& operands = factor.ramp;
    const Operand& shortest =
        *std::min_element(operands.begin(), operands.end(),
                          [](auto& a, auto& b) { return a.points.run() < b.points.run(); });
    with_ramp(factor, [&](auto* planes, const auto& kernels) {
      shortest.points.for_runs(
          points.first, points.count, [&](int64_t done, int64_t, int64_t length) {
            auto view = [&](int k) {
              const Operand& x = operands[k];
              return View{x.at(points.item, x.points.at(points.first + done)), x.dtype,
                          x.points.step(), factor.entry_strides[k]};
            };
            const Ramp ramp = {view(0), view(1), view(2),
                               factor.projective ? factor.stencil.dims : -1};
            kernels.follow_ramp(ramp, first_axis, end_axis, length, planes + done);
          });
      for (int d = first_axis; d < end_axis; ++d) {
        auto* line = planes + d * kRampPitch;
        for (int i = points.count; i % kMaxLanes; ++i) line[i] = line[i - 1];
      }
    });
  }

  const Problem<T>& problem_;
  const void* fields_[kMaxFields];
  // Only the lines that a call uses are ever touched.
  alignas(64) char ramp_[kRampElements * sizeof(double)];
  alignas(64) char buffers_[kMaxFields * kRampPitch * sizeof(double)];
};

// Sets the first taps and fractions along one axis.
template <typename T>
void locate_axis(const Problem<T>& problem, const Factor<T>& factor, const void* const* fields,
                 int axis, int count, int32_t* start, T* fraction) {
  const Stencil<T>& stencil = factor.stencil;
  const Dtype dtype = factor.ramp.empty() ? factor.coords[axis].dtype : factor.ramp[0].dtype;
  const auto* nodes =
      static_cast<const int32_t*>(factor.nodes.empty() ? nullptr : fields[stencil.dims + axis]);
  problem.kernels->locate(fields[axis], dtype, nodes, count, stencil.extents[axis], stencil.taps,
                          start, fraction);
}

}  // namespace jaxinterp
