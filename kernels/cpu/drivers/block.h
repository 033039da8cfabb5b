// What gather, scatter and contract do to a block of points, in memory that one thread owns.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <numeric>
#include <tuple>

#include "drivers/fields.h"
#include "drivers/panels.h"
#include "drivers/transfer.h"
#include "microkernels.h"
#include "problem.h"
#include "runtime/scratch.h"

namespace jaxinterp {

template <typename T>
class Block {
 public:
  Block(const Problem<T>& problem, const Panels<T>& panels)
      : problem_(problem), panels_(panels), kernels_(*problem.kernels), rows_(panels.rows()) {
    int64_t taps = 0, terms = 0;
    for (const Factor<T>& factor : problem.factors) {
      taps = std::max<int64_t>(taps, factor.stencil.footprint);
      terms = std::max<int64_t>(terms, factor.direction_size());
    }
    const int strip = panels.widest_strip();
    const int64_t width = rows_ ? padded_width(strip, kernels_) : strip;
    const int64_t nodes = rows_ ? 0 : taps * std::min(strip, kMaxNarrow);
    // Windows need no tables, and the others then spill into the L2 cache on few blocks.
    const bool tables = rows_ || !problem.primary().stencil.linear || taps > (strip > 1 ? 8 : 16);
    const Operand& given = problem.values;
    const bool passes_by = rows_ && problem.factors.size() == 1 && problem.kind != Kind::kGather &&
                           given.dtype == kDtypeOf<T> && given.channels.adjacent();
    const int64_t bytes =
        ((passes_by ? kMaxLanes : width) + (tables ? nodes + 2 * taps : 0)) * sizeof(T);
    size_ = std::clamp<int64_t>(kBlockBytes / bytes / kGroup * kGroup, kGroup, kBlock);
    pitch_ = taps <= 8 ? kPitch : size_ + kMaxLanes;

    const int64_t fixed = sizeof(Fixed) / sizeof(T),
                  addresses = taps * sizeof(uintptr_t) / sizeof(T);
    const int64_t values = rows_ ? ceil_div(width * (size_ + kMaxLanes), pitch_) : width;
    // Scratch holds addresses, and either mended runs or amounts, which are padded by up to 8 / 5.
    const int64_t planes[] = {addresses,
                              taps,
                              values,
                              nodes + 4,
                              addresses + 2 * nodes + 1,
                              terms,
                              std::max(terms, values) + 1};
    T** const arrays[] = {&addresses_, &weights_, &values_, &nodes_, &scratch_, &sums_, &totals_};
    memory_ = Scratch<T>(fixed + std::accumulate(planes, std::end(planes), int64_t{0}) * pitch_);
    own_ = new (memory_.get()) Fixed(problem);
    T* next = memory_.get() + fixed;
    for (size_t i = 0; i < std::size(planes); ++i) *arrays[i] = next, next += planes[i] * pitch_;
    own_->at.pitch = pitch_;
    own_->footprints.addresses = reinterpret_cast<uintptr_t*>(addresses_);
    if (problem.kind == Kind::kScatter) std::memset(own_->spare, 0, kSpareBytes);
  }
  ~Block() { kernels_.fence(); }

  // The most points that it takes at a time: a multiple of kGroup.
  int size() const { return size_; }
  FieldReader<T>& reader() const { return own_->reader; }
  Locations<T>& locations() const { return own_->at; }

  // The block's own buffer for the values, laid out for the cheapest copy to or from the operand.
  View buffer(Strip strip) const {
    if (!rows_) return {values_, kDtypeOf<T>, 1, pitch_};
    const bool dense =
        problem_.values.channels.adjacent() && problem_.values.points.step() == strip.count;
    const int step = dense && strip.count > 1 ? strip.count : padded_width(strip.count, kernels_);
    return {values_, kDtypeOf<T>, step, 1, true};
  }

  // The values themselves, if the microkernels can take them as they lie.
  std::optional<View> in_place(int64_t item, int64_t first, int64_t count, Strip strip) const {
    const auto view = points_of(problem_.values, item).view(first, count, strip);
    const bool fits =
        view && (rows_ ? view->channel_step == 1 && view->step != 1 : view->step == 1);
    return fits && view->dtype == kDtypeOf<T> ? view : std::nullopt;
  }

  // What multiplies the primary factor's lookup: the values, times every cofactor. It is left in
  // `buffer` unless the values serve in place.
  View incoming(Points points, Strip strip, const View& buffer) {
    const auto view = in_place(points.item, points.first, points.count, strip);
    if (view && problem_.factors.size() == 1) return *view;
    points_of(problem_.values, points.item)
        .load(kernels_, points.first, points.count, strip, buffer);
    for (size_t f = 1; f < problem_.factors.size(); ++f) {
      gather(f, points, strip, buffer, Combine::kMultiply);
    }
    return buffer;
  }

  // One factor's points, from its fields. `located` keeps the last factor's taps and fractions.
  void locate(const Factor<T>& factor, const void* const* fields, int count, bool located = false) {
    const Stencil<T>& stencil = factor.stencil;
    Locations<T>& at = own_->at;
    at.count = count, at.base = nullptr;
    for (int d = 0; !located && d < stencil.dims; ++d) {
      locate_axis(problem_, factor, fields, d, count, at.start[d], at.fraction[d]);
    }
    fields += stencil.dims + factor.nodes.size();
    for (int k = 0; stencil.directed && k < stencil.terms; ++k)
      at.direction[k] = static_cast<const T*>(*fields++);
    if (stencil.weighted) at.weight = static_cast<const T*>(*fields);
  }

  void locate(const Factor<T>& factor, Points points) {
    const bool located = problem_.adds && &factor != &problem_.primary();
    locate(factor, reader().read(factor, points), points.count, located);
    const Walk& grids = factor.grid.points;
    if (grids.step() == 0 && grids.run() == grids.count()) return;
    int32_t* const base = own_->base;
    const int bytes = size_of(factor.grid.dtype);
    grids.for_each(points.first, points.count,
                   [&](int64_t i, int64_t at) { base[i] = at * bytes; });
    for (int i = points.count; i % kMaxLanes; ++i) base[i] = base[i - 1];
    own_->at.base = base;
  }

  // Combines factor f's lookup with `values`. Tells whether any tap was outside.
  bool gather(size_t f, Points points, Strip strip, const View& values, Combine how) {
    const Stencil<T>& stencil = problem_.factors[f].stencil;
    const Grid& grid = grid_of(f, points.item, strip);
    const Locations<T>& at = own_->at;
    locate(problem_.factors[f], points);
    const bool readable =
        grid.region.dtype == kDtypeOf<T> || (grid.region.dtype == Dtype::kU8 && sizeof(T) == 4);
    if (readable && find_windows(stencil, grid, strip, true)) {
      kernels_.gather_windows(stencil, at, windows(), grid, scaled_weights(stencil), strip.count,
                              values, how);
      return windows().edges;
    }
    find_taps(stencil, grid, strip, true);
    kernels_.weigh(stencil, at, weights_);
    if (rows_) {
      kernels_.gather_rows(stencil, at, footprints(), grid.region, weights_, strip.count, values,
                           how);
    } else {
      for_each_plane(stencil, grid, strip, [&](int c) {
        kernels_.gather_points(stencil, at, weights_, nodes_, grid.together, shifted(values, 0, c),
                               how);
      });
    }
    return footprints().edges;
  }

  // Sums the values' products with each term of the primary factor in the planes of `sums()`.
  void contract(Points points, Strip strip, const View& values, bool add) {
    const Stencil<T>& stencil = problem_.primary().stencil;
    const Grid& grid = grid_of(0, points.item, strip);
    const Locations<T>& at = own_->at;

    locate(problem_.primary(), points);
    if (grid.region.dtype == kDtypeOf<T> && find_windows(stencil, grid, strip, true)) {
      return kernels_.contract_windows(stencil, at, windows(), grid, strip.count, values, add,
                                       sums_);
    }
    find_taps(stencil, grid, strip, true);
    T* const dots = weights_;
    if (rows_) {
      kernels_.dot_rows(at, footprints(), grid.region, strip.count, values, dots);
    } else {
      for_each_plane(stencil, grid, strip, [&](int c) {
        kernels_.dot_points(stencil, at, nodes_, grid.together, shifted(values, 0, c), c > 0, dots);
      });
    }
    kernels_.slopes(stencil, at, footprints(), dots, add, sums_);
  }

  // A plane for each term, or one.
  View sums() const { return {sums_, kDtypeOf<T>, 1, pitch_}; }

  // A second buffer, laid out as `buffer` or `sums` is.
  View totals(View like) const { return like.data = totals_, like; }

  // Adds the located points' values to a grid, `width` channels of whose nodes may be written.
  void scatter(const Grid& grid, Strip strip, int width, const View& values, const uint16_t* rows,
               bool shuffle, int64_t ahead) {
    const Stencil<T>& stencil = problem_.primary().stencil;
    const Locations<T>& at = own_->at;
    if ((in_windows_ = find_windows(stencil, grid, strip, false))) {
      return kernels_.scatter_windows(stencil, at, windows(), grid, scaled_weights(stencil),
                                      strip.count, values, shuffle, scratch_);
    }
    find_taps(stencil, grid, strip, false);
    kernels_.weigh(stencil, at, weights_);
    if (rows_) {
      return kernels_.scatter_rows(at, footprints(), weights_, strip.count, width, values, rows,
                                   shuffle, ahead);
    }
    for (int c = 0; c < strip.count; c += grid.together) {
      const Plane plane = {grid.together, grid.shifts[c / grid.together]};
      kernels_.scatter_points(at, footprints(), weights_, plane, shifted(values, 0, c), shuffle,
                              scratch_);
    }
  }

  // Calls `visit(node)` with the address of each node that the last scatter's point i may have
  // added to.
  template <typename F>
  void for_each_node(const Grid& grid, int i, F visit) const {
    const int dims = problem_.primary().stencil.dims;
    const int64_t* strides = grid.region.stride;
    if (in_windows_) {
      for (int corner = 0; corner < 1 << dims && windows().reached[i / kGroup] >> i % kGroup & 1;
           ++corner) {
        char* node = grid.region.data + windows().offset[i];
        for (int d = 0; d < dims; ++d) node += (corner >> d & 1) * strides[d];
        if (windows_reach(corner, i)) visit(node);
      }
      return;
    }
    const Footprints& taps = footprints();
    const bool broken = taps.broken[i / kGroup] >> i % kGroup & 1;
    for (int r = 0; r < taps.runs; ++r) {
      const uintptr_t run = taps.addresses[r * pitch_ + i];
      for (int j = 0; j < taps.span && run - reinterpret_cast<uintptr_t>(taps.spare) >= kSpareBytes;
           ++j) {
        const int32_t along = broken ? taps.along[j][i] : j;
        if (along != kUndefined) visit(reinterpret_cast<char*>(run + along * strides[dims - 1]));
      }
    }
  }

 private:
  struct Fixed {
    explicit Fixed(const Problem<T>& problem) : reader(problem) {}
    FieldReader<T> reader;
    Locations<T> at;
    Footprints footprints;
    Windows windows;

    int32_t base[kBlock];
    char spare[kSpareBytes];
  };

  const Grid& grid_of(size_t f, int64_t item, Strip strip) {
    const auto key = std::tuple(f, item, strip.first);
    if (key != grid_key_) grid_key_ = key, grid_ = panels_.grid(f, item, strip);
    return grid_;
  }

  const Footprints& footprints() const { return own_->footprints; }
  const Windows& windows() const { return own_->windows; }

  // Whether a tap of point i lies on this corner of its window. Bit d is its side along axis d.
  bool windows_reach(int corner, int i) const {
    for (int d = 0, axes = windows().edge_axes[i / kernels_.lanes]; axes; ++d, axes >>= 1) {
      const int side = corner >> d & 1;
      if (axes & 1 && windows().side[d][0][i] != side && windows().side[d][1][i] != side)
        return false;
    }
    return true;
  }

  const T* scaled_weights(const Stencil<T>& stencil) {
    if (!stencil.directed && !stencil.weighted) return nullptr;
    kernels_.weigh(stencil, own_->at, weights_);
    return weights_;
  }

  // How near the buffer's end a read of runs of this many taps may start, in its first plane. A
  // load takes one word, two, 16 bytes or multiples of 32.
  static int64_t margin(const Grid& grid, Strip strip, int span) {
    const int bytes = span * grid.together * size_of(grid.region.dtype);
    int loaded = sizeof(T);
    while (loaded < bytes) loaded += std::min(loaded, 32);
    if (loaded == bytes) return 0;
    return loaded + *std::max_element(grid.shifts, grid.shifts + strip.count / grid.together);
  }

  static bool has_runs(const Stencil<T>& stencil, const Grid& grid) {
    return grid.region.stride[stencil.dims - 1] == grid.together * size_of(grid.region.dtype);
  }

  bool find_windows(const Stencil<T>& stencil, const Grid& grid, Strip strip, bool reads) {
    if (rows_ || !stencil.linear || stencil.dims > (grid.together > 1 ? 3 : kMaxWindowDims) ||
        !has_runs(stencil, grid))
      return false;
    // Windows merge a scatter's taps, so whether it uses them may not depend on the block or slab.
    int64_t bytes = 0;
    for (int d = 0; d < stencil.dims; ++d) {
      const Extent& extent = stencil.extents[d];
      if (extent.size < 2 || (!reads && extent.boundary == Boundary::kWrap)) return false;
      bytes += extent.size * (reads ? grid.region.stride[d]
                                    : problem_.primary().strides[d] * kMaxNarrow * sizeof(T));
    }
    if (bytes > INT32_MAX) return false;
    const bool found = kernels_.find_windows(stencil, own_->at, grid.region,
                                             reads ? margin(grid, strip, 2) : 0, own_->windows);
    if (found) note(Route::kWindows);
    return found;
  }

  void find_taps(const Stencil<T>& stencil, const Grid& grid, Strip strip, bool reads) {
    alignas(64) static char zeros[kSpareBytes];
    Footprints& found = own_->footprints;
    found.spare = reads ? zeros : own_->spare;
    const int row_bytes =
        ceil_div(strip.count, kernels_.lanes) * kernels_.lanes * size_of(grid.region.dtype);
    auto find = [&](int span) {
      kernels_.address(stencil, own_->at, grid.region, span,
                       !reads  ? 0
                       : rows_ ? (strip.count % kernels_.lanes ? row_bytes : 0)
                               : margin(grid, strip, span),
                       found);
    };
    const bool spans =
        !rows_ && has_runs(stencil, grid) && (reads || stencil.taps * grid.together <= 8);
    find(spans ? stencil.taps : 1);
    int broken = 0;
    for (int group = 0; found.span > 1 && found.edges && group * kGroup < own_->at.count; ++group) {
      broken += __builtin_popcountll(found.broken[group]);
    }
    if (broken * kBrokenRunCost > own_->at.count) find(1);

    found.fresh_count = 0;
    if (grid.bytes > kL2Bytes) kernels_.list_fresh(own_->at, rows_ && grid.bytes > kL3Bytes, found);
  }

  // Fetches each plane's taps into `nodes_`, and calls `use` with its first channel.
  template <typename F>
  void for_each_plane(const Stencil<T>& stencil, const Grid& grid, Strip strip, F use) {
    for (int c = 0; c < strip.count; c += grid.together) {
      const Plane plane = {grid.together, grid.shifts[c / grid.together]};
      kernels_.fetch(own_->at, footprints(), grid.region, grid.region.stride[stencil.dims - 1],
                     plane, scratch_, nodes_);
      use(c);
    }
  }

  const Problem<T>& problem_;
  const Panels<T>& panels_;
  const Microkernels<T>& kernels_;
  const bool rows_;
  int size_, pitch_;
  Grid grid_;  // the last that was read
  std::tuple<size_t, int64_t, int64_t> grid_key_ = {0, -1, 0};
  bool in_windows_ = false;  // of the last scatter
  Scratch<T> memory_;
  Fixed* own_;
  T *addresses_, *weights_, *values_, *nodes_, *scratch_, *sums_, *totals_;
};

}  // namespace jaxinterp
