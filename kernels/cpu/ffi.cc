// The library's exports, and the only file that sees XLA.
#include <atomic>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>

#include "plan.h"
#include "problem.h"
#include "runtime/instruction_sets.h"
#include "runtime/scratch.h"
#include "xla/ffi/api/ffi.h"

#define JAXINTERP_EXPORT extern "C" __attribute__((visibility("default")))

namespace jaxinterp {
namespace {

namespace ffi = xla::ffi;

std::atomic<const InstructionSet*> selected{supported_instruction_sets().back()};
std::atomic<int64_t> calls{0};

Buffer describe(const ffi::AnyBuffer& buffer) {
  auto as = [&](Dtype dtype) {  // a complex number is two elements
    return Buffer{buffer.untyped_data(), dtype, int64_t(buffer.size_bytes()) / size_of(dtype)};
  };
  constexpr std::pair<ffi::DataType, Dtype> kDtypes[] = {
      {ffi::F32, Dtype::kF32},   {ffi::F64, Dtype::kF64}, {ffi::F16, Dtype::kF16},
      {ffi::BF16, Dtype::kBF16}, {ffi::S8, Dtype::kI8},   {ffi::S16, Dtype::kI16},
      {ffi::S32, Dtype::kI32},   {ffi::S64, Dtype::kI64}, {ffi::U8, Dtype::kU8},
      {ffi::U16, Dtype::kU16},   {ffi::U32, Dtype::kU32}, {ffi::U64, Dtype::kU64},
      {ffi::PRED, Dtype::kU8},   {ffi::C64, Dtype::kF32}, {ffi::C128, Dtype::kF64}};
  for (const auto& [theirs, ours] : kDtypes) {
    if (buffer.element_type() == theirs) return as(ours);
  }
  throw std::invalid_argument("an operand's dtype is not supported");
}

// A single tap copies wide integers exactly, as if they were floats.
void copy_as_floats(std::vector<Buffer>& buffers, size_t grid) {
  const Dtype dtype = buffers.back().dtype;
  if (grid >= buffers.size() || buffers[grid].dtype != dtype) return;
  if (dtype == Dtype::kI32 || dtype == Dtype::kU32) {
    buffers[grid].dtype = buffers.back().dtype = Dtype::kF32;
  } else if (dtype == Dtype::kI64 || dtype == Dtype::kU64) {
    buffers[grid].dtype = buffers.back().dtype = Dtype::kF64;
  }
}

template <void (*kSolve)(const Call&)>
ffi::Error handle(ffi::ThreadPool threads, ffi::RemainingArgs inputs,
                  ffi::Result<ffi::AnyBuffer> result, ffi::Span<const int64_t> plan,
                  ffi::Span<const double> constants) {
  try {
    ++calls;
    Pool pool;
    pool.threads = threads.num_threads();
    pool.schedule = [&](std::function<void()> task) { threads.Schedule(std::move(task)); };
    Call call = {{},       plan.begin(), plan.size(), constants.begin(), constants.size(),
                 selected, &pool};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto input = inputs.get<ffi::AnyBuffer>(i);
      if (input.has_error()) return input.error();
      call.buffers.push_back(describe(*input));
    }
    call.buffers.push_back(describe(*result));
    copy_as_floats(call.buffers, 0);
    kSolve(call);
    return ffi::Error::Success();
  } catch (const std::bad_alloc&) {
    return {ffi::ErrorCode::kResourceExhausted, "jaxinterp: out of memory for scratch"};
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(std::string("jaxinterp: ") + error.what());
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string("jaxinterp: ") + error.what());
  }
}

auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .RemainingArgs()
      .Ret<ffi::AnyBuffer>()
      .Attr<ffi::Span<const int64_t>>("plan")
      .Attr<ffi::Span<const double>>("constants");
}

XLA_FFI_DEFINE_HANDLER(kForm, handle<solve_form>, binding());
XLA_FFI_DEFINE_HANDLER(kFilter, handle<solve_filter>, binding());

}  // namespace

JAXINTERP_EXPORT XLA_FFI_Error* jaxinterp_form(XLA_FFI_CallFrame* frame) { return kForm(frame); }
JAXINTERP_EXPORT XLA_FFI_Error* jaxinterp_filter(XLA_FFI_CallFrame* frame) {
  return kFilter(frame);
}

JAXINTERP_EXPORT int jaxinterp_ffi_major() { return XLA_FFI_API_MAJOR; }
JAXINTERP_EXPORT int jaxinterp_ffi_minor() { return XLA_FFI_API_MINOR; }

// The name of the processor's instruction set number `index`, or null past the last.
JAXINTERP_EXPORT const char* jaxinterp_instruction_set(size_t index) {
  const auto& sets = supported_instruction_sets();
  return index < sets.size() ? sets[index]->name : nullptr;
}

JAXINTERP_EXPORT void jaxinterp_select(size_t index) {
  const auto& sets = supported_instruction_sets();
  if (index < sets.size()) selected = sets[index];
}

JAXINTERP_EXPORT const char* jaxinterp_selected() { return selected.load()->name; }
JAXINTERP_EXPORT int64_t jaxinterp_calls() { return calls; }
JAXINTERP_EXPORT int64_t jaxinterp_take_peak_scratch() { return take_peak_scratch(); }

}  // namespace jaxinterp
