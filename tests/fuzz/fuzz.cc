// Runs seeded random calls on every instruction set, with no XLA, for sanitizers and emulators.
//
//     fuzz CASES [FIRST_SEED [RARITY]]
//
// One case in RARITY is large.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

#include "draw.h"
#include "oracle.h"
#include "runtime/instruction_sets.h"
#include "write.h"

namespace jaxinterp::fuzz {
namespace {

// Starts a thread for each task.
void run(void (*evaluate)(Call), const Written& w, const InstructionSet* set, int threads) {
  struct Workers : std::vector<std::thread> {
    ~Workers() {
      for (std::thread& thread : *this) thread.join();
    }
  } workers;
  std::mutex mutex;
  const Pool pool = {threads, [&](std::function<void()> task) {
                       const std::lock_guard lock(mutex);
                       workers.emplace_back(task);
                     }};
  Call call = {w.buffers, w.results, {}, w.coefficients.data(), w.coefficients.size(), set, &pool};
  for (const auto& [name, numbers] : w.plan)
    call.fields.push_back({name, numbers.data(), numbers.size()});
  evaluate(call);
}

std::vector<char> bytes_of(const Buffer& buffer) {
  const char* data = static_cast<const char*>(buffer.data);
  return {data, data + buffer.elements * size_of(buffer.dtype)};
}

double element(const Buffer& buffer, int64_t i) {
  auto as = [&](auto stored) { return double(static_cast<decltype(stored)*>(buffer.data)[i]); };
  auto half = [&](int digits) {  // after the point
    const int bits = as(uint16_t()), most = 0x7fff >> digits, exponent = bits >> digits & most;
    const double fraction = std::ldexp(bits & ((1 << digits) - 1), -digits);
    const double finite = std::ldexp(fraction + (exponent > 0), std::max(exponent, 1) - most / 2);
    return (bits >> 15 ? -1 : 1) * (exponent < most ? finite : fraction ? NAN : INFINITY);
  };
  const Dtype dtype = buffer.dtype;
  if (dtype == Dtype::kF16 || dtype == Dtype::kBF16) return half(dtype == Dtype::kF16 ? 10 : 7);
  if (dtype == Dtype::kI8 || dtype == Dtype::kU8)
    return dtype == Dtype::kI8 ? as(int8_t()) : as(uint8_t());
  if (dtype == Dtype::kI16 || dtype == Dtype::kU16)
    return dtype == Dtype::kI16 ? as(int16_t()) : as(uint16_t());
  return dtype == Dtype::kF32 ? as(float()) : as(double());
}

// Whether `actual` is a number within `tolerance` of `value`, rounded once to its dtype.
bool agrees(double actual, double value, double tolerance, Dtype dtype) {
  if (dtype >= Dtype::kI8) {
    const double count = 1 << 8 * size_of(dtype), lowest = dtype < Dtype::kU8 ? -count / 2 : 0;
    value = value == value ? std::clamp(value, lowest, lowest + count - 1) : 0;
    tolerance += 0.5;
  } else if (dtype == Dtype::kF16) {
    if (std::isinf(actual)) return value * actual > 0 && std::abs(value) + tolerance >= 65520;
    tolerance += std::max((std::abs(value) + tolerance) * 0x1p-11, 0x1p-25);
  } else if (dtype == Dtype::kBF16) {
    tolerance += (std::abs(value) + tolerance) * 0x1p-8;
  }
  return value != value ? actual != actual : std::abs(actual - value) <= tolerance;
}

// Evaluates over a poisoned result, on one thread and on several, and compares with the oracle.
void check(void (*evaluate)(Call), const Written& w, const std::vector<Sum>& expected,
           size_t number = 0) {
  const Buffer& result = w.buffers[w.buffers.size() - w.results + number];
  const bool single = !w.plan.at("float64")[0];
  for (const InstructionSet* set : supported_instruction_sets()) {
    auto fail = [&](std::string what) {
      for (const auto& [name, numbers] : w.plan) {
        what += "\n  " + name;
        for (int64_t number : numbers) what += " " + std::to_string(number);
      }
      what += "\n  dtypes";
      for (const Buffer& buffer : w.buffers) what += " " + std::to_string(int(buffer.dtype));
      throw std::runtime_error(set->name + (": " + what));
    };
    std::vector<char> alone;
    for (int threads : {1, 7}) {
      std::memset(result.data, 0x55, result.elements * size_of(result.dtype));
      run(evaluate, w, set, threads);
      if (threads == 1) alone = bytes_of(result);
    }
    if (alone != bytes_of(result)) fail("the result depends on the number of threads");
    for (int64_t i = 0; i < result.elements; ++i) {
      const double actual = element(result, i);
      const auto [value, size] = expected[i];
      // Some thousands of like terms may be added in a row, and their roundings add up.
      const double tolerance = size * (single ? 0x1p-13 : 0x1p-38);
      if (!agrees(actual, value, tolerance, result.dtype)) {
        fail("element " + std::to_string(i) + " is " + std::to_string(actual) + ", not " +
             std::to_string(value));
      }
    }
  }
}

// A wrong plan must be refused, or else stay within its buffers.
void corrupt(Random& random, void (*evaluate)(Call), Written w) {
  auto& field = std::next(w.plan.begin(), random.between(0, w.plan.size() - 1))->second;
  int64_t& entry = field[random.between(0, field.size() - 1)];
  entry = random.pick<int64_t>({-1, 0, 1, entry - 1, entry + 1, 2 * entry, INT64_MAX});
  try {
    run(evaluate, w, supported_instruction_sets().back(), 1);
  } catch (const std::invalid_argument&) {
  }
}

void fuzz_form(Random& random, bool large) {
  std::vector<Case> forms = {draw_case(random, large)};
  if (forms[0].kind == Kind::kScatter && random.one_in(3))
    forms.push_back(draw_companion(random, forms[0]));
  const Written w = write(forms);
  for (size_t k = 0; k < forms.size(); ++k) check(evaluate_form, w, evaluate_slowly(forms[k]), k);
  if (random.one_in(4)) corrupt(random, evaluate_form, w);
}

// One pole z filters as the convolution with z^|k| (1 - z) / (1 + z).
void fuzz_filter(Random& random) {
  constexpr int kReach = 40;
  const int size = random.up_to(random.one_in(50) ? 5000 : 40), outer = random.up_to(9),
            inner = random.up_to(size > 40 ? 3 : 40);
  const Extent extent = {size, 0, 0, Boundary(random.between(2, 4))};
  const double pole = -0.3 * random.unit();
  const Dtype dtype = random.pick({Dtype::kF32, Dtype::kF64});
  Array arrays[2];
  Written w = {{},
               {{"float64", {dtype == Dtype::kF64}},
                {"outer_size", {outer}},
                {"inner_size", {inner}},
                {"axis_size", {size}},
                {"axis_origin", {0}},
                {"axis_wraps", {0}},
                {"axis_boundary", {int(extent.boundary)}},
                {"reach", {kReach}},
                {"scale_ends", {0}},
                {"poles", {1}}},
               {pole}};
  for (int k = -kReach; k <= kReach; ++k) {
    w.coefficients.push_back((1 - pole) / (1 + pole) * std::pow(pole, std::abs(k)));
  }
  for (Array& x : arrays) {
    x = draw_array(random, Case(), dtype, {outer * size * inner}, [](int) { return false; });
    w.buffers.push_back({x.bytes.get(), dtype, int64_t(x.values.size())});
  }
  if (random.one_in(4)) arrays[0].set(random.between(0, outer * size * inner - 1), NAN);
  std::vector<Sum> expected(outer * size * inner, {0, 4});
  for (size_t i = 0; i < expected.size(); ++i) {
    const int node = i / inner % size;
    double weight = (1 - pole) / (1 + pole);
    for (int k = 0; k <= kReach; ++k, weight *= pole) {
      for (int side : {-k, k}) {
        const double sample = arrays[0].values[i + (node_at(node + side, extent) - node) * inner];
        expected[i] += exactly(weight * sample / (k ? 1 : 2));
      }
    }
  }
  check(evaluate_filter, w, expected);
  corrupt(random, evaluate_filter, w);
}

}  // namespace
}  // namespace jaxinterp::fuzz

int main(int argc, char** argv) {
  using namespace jaxinterp::fuzz;
  const long cases = argc > 1 ? std::atol(argv[1]) : 0, first = argc > 2 ? std::atol(argv[2]) : 0;
  const int rarity = argc > 3 ? std::atoi(argv[3]) : 100;
  if (cases <= 0 || rarity <= 0)
    return std::fputs("usage: fuzz CASES [FIRST_SEED [RARITY]]\n", stderr), 2;
  for (long seed = first; seed < first + cases; ++seed) {
    try {
      Random random(seed);
      random.one_in(30) ? fuzz_filter(random) : fuzz_form(random, random.one_in(rarity));
    } catch (const std::exception& error) {
      return std::fprintf(stderr, "seed %ld: %s\n", seed, error.what()), 1;
    }
  }
  std::printf("%ld cases passed on", cases);
  for (const auto* set : jaxinterp::supported_instruction_sets()) std::printf(" %s", set->name);
  std::puts("");
}
