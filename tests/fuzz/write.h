// A call, as jaxinterp/_backends/native/plan.py would write it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "draw.h"

namespace jaxinterp::fuzz {

struct Written {
  std::vector<Buffer> buffers;
  std::map<std::string, std::vector<int64_t>> plan;
  std::vector<double> coefficients;
  size_t results = 1;
};

inline Buffer buffer_of(const Array& x) {
  return {x.bytes.get(), x.dtype, int64_t(x.values.size())};
}

// Leaves -1 for the unknown's buffer.
inline void write_form(Case& c, Written& w) {
  const size_t loops = c.sizes.size();
  auto put = [&](const char* name, int64_t number) { w.plan[name].push_back(number); };
  auto operand = [&](Array& x) {
    put("operand_buffer", &x == &c.unknown() ? -1 : w.buffers.size()), put("operand_offset", 0);
    if (&x != &c.unknown()) w.buffers.push_back(buffer_of(x));
    for (size_t k = 0; k < loops; ++k) put("operand_stride", x.strides[k]);
  };
  put("kind", int(c.kind)), put("loop_count", loops), put("factor_count", c.factors.size());
  put("adds", c.adds), put("has_weights", c.has_weights), put("has_cval", c.has_cval);
  for (size_t k = 0; k < loops; ++k) put("loop_nest", c.nests[k]), put("loop_size", c.sizes[k]);
  operand(c.values);
  for (Lookup& f : c.factors) {
    put("factor_rank", f.extents.size()), put("factor_taps", f.taps),
        put("factor_terms", f.terms.size());
    put("factor_has_direction", f.has_direction), put("factor_has_nodes", !f.nodes.empty());
    put("factor_has_ramp", !f.ramp.empty()), put("factor_has_coords", !f.coords.empty());
    for (const auto& term : f.terms) {
      for (int derivative : term) put("term_derivative", derivative);
    }
    w.coefficients.insert(w.coefficients.end(), f.weights.begin(), f.weights.end());
    for (size_t d = 0; d < f.extents.size(); ++d) {
      const Extent& extent = f.extents[d];
      put("axis_size", extent.size), put("axis_origin", extent.origin),
          put("axis_wraps", extent.wraps);
      put("axis_boundary", int(extent.boundary)), put("axis_stride", f.grid.strides[loops + d]);
      if (!f.coords.empty()) operand(f.coords[d]);
      if (!f.nodes.empty()) operand(f.nodes[d]);
    }
    if (!f.ramp.empty()) put("ramp_projective", f.projective), put("ramp_directed", f.moves_ramp);
    for (Array& x : f.ramp) {
      if (x.strides.size() > loops) put("ramp_entry_stride", x.strides[loops]);
      operand(x);
    }
    operand(f.grid);
    if (f.has_direction)
      put("factor_term_stride", f.direction.strides[loops]), operand(f.direction);
  }
  if (c.has_weights) operand(c.weights);
  if (c.has_cval) operand(c.cval);
}

inline Written write(std::vector<Case>& forms) {
  Written w;
  w.plan["float64"] = {forms[0].dtype == Dtype::kF64}, w.results = forms.size();
  for (Case& c : forms) write_form(c, w);
  auto form = forms.begin();
  for (int64_t& number : w.plan["operand_buffer"]) {
    if (number < 0) number = w.buffers.size(), w.buffers.push_back(buffer_of(form++->unknown()));
  }
  return w;
}

}  // namespace jaxinterp::fuzz
