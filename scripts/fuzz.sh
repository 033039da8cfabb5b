#!/bin/sh
# Builds tests/fuzz/fuzz.cc and the kernels in one way, and runs it.
#
#     scripts/fuzz.sh BUILD CASES [FIRST_SEED [RARITY]]
#
# BUILD is one of:
#   address   Clang, AddressSanitizer and UndefinedBehaviorSanitizer
#   thread    Clang, ThreadSanitizer
#   aarch64   aarch64-linux-gnu-g++, run by qemu-aarch64
#
# One case in RARITY (default 100) is large, and takes seconds in an unoptimised build. To
# repeat a failing seed, give the RARITY with which it failed.
#
# The build is unoptimised, which takes a sixth of the time. For a long run, set OPTIMISE=-O1.
set -eu
cd "$(dirname "$0")/.."
build=${1:?address, thread or aarch64}
shift
compiler=clang++ launcher=
case $build in
  address) flags="-fsanitize=address,undefined -fno-sanitize-recover=all" ;;
  thread) flags=-fsanitize=thread ;;
  aarch64) compiler=aarch64-linux-gnu-g++ launcher=qemu-aarch64 flags=-static ;;
  *) echo "the builds are address, thread and aarch64, not $build" >&2 && exit 2 ;;
esac
cmake -S . -B "build/$build" -DJAXINTERP_FUZZER=ON -DJAXINTERP_WERROR=ON \
  -DCMAKE_CXX_COMPILER=$compiler -DCMAKE_CXX_FLAGS="$flags" \
  -DCMAKE_CXX_FLAGS_RELEASE="${OPTIMISE:--O0} -g1" >/dev/null
cmake --build "build/$build" --parallel "$(getconf _NPROCESSORS_ONLN)" >/dev/null
exec $launcher "build/$build/fuzz" "$@"
