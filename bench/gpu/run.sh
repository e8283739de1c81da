#!/bin/sh
# On a GPU: compares the emulator with it, runs the CUDA backend's tests, and times cuBLAS.
# On one of AMD's it runs the HIP backend's tests and gate, and times rocBLAS.
# Exits 1 if a part failed, else 3 if one could not be run. Needs nothing but a shell.
set -u

usage() {
  echo "usage: run.sh [--self-test] BUILD_DIRECTORY" >&2
  echo "  --self-test takes the emulator's libcuda.so.1 for the GPU, at small sizes" >&2
  exit 2
}

self_test=
if [ "${1:-}" = --self-test ]; then
  self_test=$1
  shift
fi
[ $# = 1 ] && [ -d "$1/bin" ] || usage
bin=$1/bin
summary=
status=0

# record PART STATUS
record() {
  case $2 in
    0) outcome=passed ;;
    3)
      outcome="not run in full"
      [ "$status" = 1 ] || status=3
      ;;
    *)
      outcome=FAILED
      status=1
      ;;
  esac
  summary="$summary
$1: $outcome"
}

# run_tests BACKEND FILTER
run_tests() {
  echo "## The $1 backend's tests"
  log=$("$bin/assay_tests" --gtest_filter="$2" --gtest_brief=1 2>&1)
  tested=$?
  printf '%s\n' "$log"
  # GoogleTest exits 0 when it skips every test, and when it finds none.
  case $tested:$log in
    0:*'[  SKIPPED ]'* | 0:*'[  PASSED  ] 0 tests'*) tested=3 ;;
    0:*) ;;
    *) tested=1 ;;
  esac
  record "the $1 backend's tests" "$tested"
}

if [ -e /dev/kfd ] && [ -z "$self_test" ]; then
  run_tests HIP "*Hip*"
  "$bin/assay" gate --quick --backend hip --require device
  record "the gate, on the device" $?
  "$bin/assay_beside_blas" "$bin/assay" --backend hip
  record "matmul beside rocBLAS" $?
  printf '## Summary on an AMD GPU%s\n' "$summary"
  "$bin/assay" backends | grep -q '^cuda.*available on [^t]' || exit "$status"
fi

echo "## The emulator beside the device"
"$bin/assay_compare_instructions" $self_test ${self_test:+--cases 64}
compared=$?
if [ "$compared" = 3 ]; then
  echo "Nothing was run."
  exit 3
fi
record "the emulator beside the device" "$compared"

run_tests CUDA "*Cuda*"

echo "## Matmul beside cuBLAS"
"$bin/assay_beside_blas" "$bin/assay" $self_test ${self_test:+--size 64}
record "matmul beside cuBLAS" $?

printf '## Summary%s%s\n' "${self_test:+ of a self-test, with no GPU}" "$summary"
exit "$status"
