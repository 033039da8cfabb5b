// Runs seeded random calls on every instruction set, with no XLA, for sanitizers and emulators.
//
//     fuzz CASES [FIRST_SEED]
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

#include "draw.h"
#include "oracle.h"
#include "runtime/instruction_sets.h"

namespace jaxinterp::fuzz {
namespace {

// Starts a thread for each task.
void run(void (*solve)(const Call&), const Written& w, const InstructionSet* set, int threads) {
  struct Workers : std::vector<std::thread> {
    ~Workers() {
      for (std::thread& thread : *this) thread.join();
    }
  } workers;
  const Pool pool = {threads, [&](std::function<void()> task) { workers.emplace_back(task); }};
  solve({w.buffers, w.plan.data(), w.plan.size(), w.constants.data(), w.constants.size(), set,
         &pool});
}

std::vector<char> bytes_of(const Buffer& buffer) {
  const char* data = static_cast<const char*>(buffer.data);
  return {data, data + buffer.elements * size_of(buffer.dtype)};
}

// Solves over a poisoned result, on one thread and on several, and compares with the oracle.
void check(void (*solve)(const Call&), const Written& w, const std::vector<Sum>& expected) {
  const Buffer& result = w.buffers.back();
  const bool single = result.dtype == Dtype::kF32;
  for (const InstructionSet* set : supported_instruction_sets()) {
    auto fail = [&](const std::string& what) {
      throw std::runtime_error(set->name + (": " + what));
    };
    std::vector<char> alone;
    for (int threads : {1, 5}) {
      std::memset(result.data, 0x55, result.elements * size_of(result.dtype));
      run(solve, w, set, threads);
      if (threads == 1) alone = bytes_of(result);
    }
    if (alone != bytes_of(result)) fail("the result depends on the number of threads");
    for (int64_t i = 0; i < result.elements; ++i) {
      const double actual =
          single ? static_cast<float*>(result.data)[i] : static_cast<double*>(result.data)[i];
      const auto [value, size] = expected[i];
      // Some thousands of like terms may be added in a row, and their roundings add up.
      const double tolerance = size * (single ? 0x1p-13 : 0x1p-38);
      if (value != value ? actual == actual : !(std::abs(actual - value) <= tolerance)) {
        fail("element " + std::to_string(i) + " is " + std::to_string(actual) + ", not " +
             std::to_string(value));
      }
    }
  }
}

// A wrong plan must be refused, or else stay within its buffers.
void corrupt(Random& random, void (*solve)(const Call&), Written w) {
  int64_t& entry = w.plan[random.between(0, w.plan.size() - 1)];
  entry = random.pick<int64_t>({-1, 0, 1, entry - 1, entry + 1, 2 * entry, INT64_MAX});
  try {
    run(solve, w, supported_instruction_sets().back(), 1);
  } catch (const std::invalid_argument&) {
  }
}

void fuzz_form(Random& random) {
  Case c = draw_case(random);
  const Written w = write(c);
  check(solve_form, w, solve_slowly(c));
  if (random.one_in(4)) corrupt(random, solve_form, w);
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
  Written w = {{}, {outer, inner, size, 0, int(extent.boundary), kReach, 0, 1}, {pole}};
  for (Array& x : arrays) {
    x = draw_array(random, Case(), dtype, {outer * size * inner}, [](int) { return false; });
    w.buffers.push_back({x.bytes.get(), dtype, int64_t(x.values.size())});
  }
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
  check(solve_filter, w, expected);
  corrupt(random, solve_filter, w);
}

}  // namespace
}  // namespace jaxinterp::fuzz

int main(int argc, char** argv) {
  using namespace jaxinterp::fuzz;
  const long cases = argc > 1 ? std::atol(argv[1]) : 0, first = argc > 2 ? std::atol(argv[2]) : 0;
  if (cases <= 0) return std::fputs("usage: fuzz CASES [FIRST_SEED]\n", stderr), 2;
  for (long seed = first; seed < first + cases; ++seed) {
    try {
      Random random(seed);
      random.one_in(30) ? fuzz_filter(random) : fuzz_form(random);
    } catch (const std::exception& error) {
      return std::fprintf(stderr, "seed %ld: %s\n", seed, error.what()), 1;
    }
  }
  std::printf("%ld cases passed on", cases);
  for (const auto* set : jaxinterp::supported_instruction_sets()) std::printf(" %s", set->name);
  std::puts("");
}
