#!/usr/bin/env bash
# Builds, tests and times jaxinterp on a machine with an NVIDIA GPU, offline, within ten minutes.
#
#   scripts/gpu_check.sh fetch     once, with a network: fills wheelhouse/gpu-check
#   scripts/gpu_check.sh           every step; logs and figures go to results/gpu
#   scripts/gpu_check.sh STEP...   some of: build device tests sanitizer timing deterministic
#
# $PYTHON (default python3) must have pip, a CUDA jax and triton, and torch if it is to be timed.
# It is left untouched. To fetch for another Python than this one, set TARGET_PYTHON=3.12.
# With Python 3.12, jax 0.11 and triton 3.7 or later, JAX_TRITON=0.4.1 checks that version.
set -euo pipefail
cd "$(dirname "$0")/.."

base=${PYTHON:-python3}
wheels=wheelhouse/gpu-check
results=results/gpu
python=build/gpu-check/bin/python
packages=(absl-py matplotlib opencv-python-headless pytest pytest-xdist scikit-build-core
  scikit-image scipy "setuptools>=77" tqdm)
# Fetched and installed apart, or it would bring its own jax and triton. 0.3.1 works with all of them.
launcher=jax-triton==${JAX_TRITON:-0.3.1}

# Seconds that each step may take: 590 in all.
declare -A limit=([build]=110 [device]=70 [tests]=160 [sanitizer]=50 [timing]=130 [deterministic]=70)

# Test workers, and torch beside JAX, share the card.
export XLA_PYTHON_CLIENT_PREALLOCATE=false
unset TRITON_INTERPRET JAXINTERP_BACKEND

fetch() {
  local download=("$base" -m pip download --dest "$wheels" --only-binary :all:)
  [[ -z ${TARGET_PYTHON:-} ]] || download+=(--python-version "$TARGET_PYTHON")
  "${download[@]}" --no-deps "$launcher"
  "${download[@]}" "${packages[@]}"
}

build() {
  # An environment that sees the packages of $PYTHON, even if that is a virtual one itself.
  "$base" -m venv --clear --without-pip "${python%/bin/python}"
  "$base" -c 'import site; print(*site.getsitepackages(), site.getusersitepackages(), sep="\n")' \
    >"$("$python" -c 'import site; print(site.getsitepackages()[0])')/base.pth"
  local install=("$python" -m pip install --no-index --find-links "$wheels")
  "${install[@]}" --no-deps "$launcher"
  "${install[@]}" "${packages[@]}"
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) "${install[@]}" --no-deps --no-build-isolation .
}

device() {
  # A named backend raises unless it can run, so this cannot pass on a CPU or on the fallback.
  JAXINTERP_BACKEND=triton "$python" -m jaxinterp
}

tests() {
  "$python" -m pytest -q -n 12 -k triton --ignore tests/sharding \
    --ignore tests/triton/test_triton_lowering.py --ignore tests/triton/test_triton_launch.py
}

sanitizer() {
  if ! command -v compute-sanitizer; then
    echo "skipped: compute-sanitizer is not on PATH" | tee "$results/sanitizer.skipped"
    return
  fi
  # JAX's own allocator would hide an overrun inside its pool.
  XLA_PYTHON_CLIENT_ALLOCATOR=platform compute-sanitizer --error-exitcode 1 \
    --report-api-errors no --target-processes all --kernel-name kns=jaxinterp \
    "$python" -m pytest -q -n 6 tests/triton/test_triton_kernels.py -k "batches or segments or product"
}

timing() {
  "$python" -m benchmarks --scale 4 --seconds 0.2 --json "$results/timing.json" --only \
    warp2d warp3d scatter2d planes planes_big lines voxels augment hotspot tensorf density
}

deterministic() {
  XLA_FLAGS="${XLA_FLAGS:-} --xla_gpu_deterministic_ops=true" "$python" -m benchmarks \
    --suite cases --seconds 0.1 --json "$results/deterministic.json"
}

case ${1:-} in
  fetch) fetch; exit ;;
  --step) "$2"; exit ;; # how the loop below runs a function under `timeout`
  "") set -- build device tests sanitizer timing deterministic ;;
esac
for step; do
  [[ -v limit[$step] ]] || { echo "no step '$step' among: fetch ${!limit[*]}" >&2; exit 2; }
done

mkdir -p "$results"
: >"$results/summary.txt"
failed=0
for step; do
  start=$SECONDS status=0
  rm -f "$results/$step.skipped"
  timeout --kill-after 1 "${limit[$step]}" scripts/gpu_check.sh --step "$step" 2>&1 </dev/null |
    tee "$results/$step.log" || status=$?
  case $status in
    0) [[ -e $results/$step.skipped ]] && verdict=skipped || verdict=passed ;;
    124 | 137) verdict="ran out of time" failed=1 ;;
    *) verdict=FAILED failed=1 ;;
  esac
  printf '%-14s %4d s  %s\n' "$step" $((SECONDS - start)) "$verdict" >>"$results/summary.txt"
  # Nothing later means anything without a build and a working device.
  [[ $status != 0 && ($step == build || $step == device) ]] && break
done
echo
cat "$results/summary.txt"
exit $failed
