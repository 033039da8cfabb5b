// The library's exports, and the only file that sees XLA.
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>

#include "plan.h"
#include "problem.h"
#include "runtime/instruction_sets.h"
#include "runtime/routes.h"
#include "runtime/scratch.h"
#include "sources.h"  // written by CMakeLists.txt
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

// Set while a benchmark counts how far the work could spread over a pool of this many threads.
std::atomic<int> metered_threads{0};
std::mutex meter_mutex;
double metered_work = 0, metered_span = 0;

void read_plan(const ffi::Dictionary& plan, Call& call) {
  const auto sources = plan.get<std::string_view>("sources");
  if (sources.has_error() || *sources != kSourcesDigest) {
    throw std::invalid_argument(
        "this program was saved with the kernels of another version of jaxinterp. Compile or "
        "export "
        "it again, or install the version that saved it");
  }
  call.fields.reserve(plan.size());
  for (const std::string_view name : plan) {
    if (name == "coefficients") {
      const auto numbers = plan.get<ffi::Span<const double>>(name);
      if (numbers.has_error()) throw std::invalid_argument("the coefficients must be float64");
      call.coefficients = numbers->begin(), call.coefficient_count = numbers->size();
    } else if (name != "sources") {
      const auto numbers = plan.get<ffi::Span<const int64_t>>(name);
      if (numbers.has_error()) throw std::invalid_argument("the plan's fields must be int64");
      call.fields.push_back({name, numbers->begin(), numbers->size()});
    }
  }
}

template <void (*kEvaluate)(Call)>
ffi::Error handle(ffi::ThreadPool threads, ffi::RemainingArgs inputs, ffi::RemainingRets results,
                  ffi::Dictionary plan) {
  try {
    ++calls;
    Pool pool;
    pool.threads = threads.num_threads();
    pool.schedule = [&](std::function<void()> task) { threads.Schedule(std::move(task)); };
    Call call = {{}, results.size(), {}, nullptr, 0, selected, &pool};
    read_plan(plan, call);
    call.buffers.reserve(inputs.size() + results.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto input = inputs.get<ffi::AnyBuffer>(i);
      if (input.has_error()) return input.error();
      call.buffers.push_back(describe(*input));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      auto result = results.get<ffi::AnyBuffer>(i);
      if (result.has_error()) return result.error();
      call.buffers.push_back(describe(**result));
    }
    if (!metered_threads) return kEvaluate(std::move(call)), ffi::Error::Success();

    const std::lock_guard lock(meter_mutex);
    Meter meter;
    pool.threads = metered_threads, pool.meter = &meter;
    const auto start = std::chrono::steady_clock::now();
    kEvaluate(std::move(call));
    const std::chrono::duration<double> all = std::chrono::steady_clock::now() - start;
    metered_work += all.count(), metered_span += all.count() - meter.tasks + meter.longest;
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
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().RemainingArgs().RemainingRets().Attrs();
}

XLA_FFI_DEFINE_HANDLER(kForm, handle<evaluate_form>, binding());
XLA_FFI_DEFINE_HANDLER(kFilter, handle<evaluate_filter>, binding());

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
JAXINTERP_EXPORT const char* jaxinterp_route_names() { return kRouteNames; }
JAXINTERP_EXPORT int jaxinterp_take_routes() { return routes_taken.exchange(0); }
JAXINTERP_EXPORT const char* jaxinterp_sources() { return kSources; }

// Gives the seconds of work, and on its longest chain, since the last call. Then meters calls as if
// the pool had `threads`, or stops at 0.
JAXINTERP_EXPORT void jaxinterp_meter(int threads, double* work, double* span) {
  const std::lock_guard lock(meter_mutex);
  *work = std::exchange(metered_work, 0), *span = std::exchange(metered_span, 0);
  metered_threads = threads;
}

}  // namespace jaxinterp
