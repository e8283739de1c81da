#!/bin/sh
# One visit to a GPU, in parts that each stop after eight minutes and write their results as they go.
# Exits 1 if a part failed, else 3 if one could not be run in full. Needs a shell, coreutils and tar.
set -u

usage() {
  cat >&2 <<'END'
usage: run.sh BUILD_DIRECTORY [--self-test] [--results DIR] [PART...]
  instructions  compare the emulator with the GPU
  tests         run the backend's tests
  gallery       check the gallery's kernels on the GPU
  products      tune products, and time them beside the vendor's library
  streaming     tune softmax and the norms, and time them beside a copy
  pytorch       tune a fused product and attention, and time them beside PyTorch
  gate          on AMD's, in place of all but tests and products
  --self-test takes the emulator's libcuda.so.1 for the GPU, at small sizes
END
  exit 2
}

[ -d "${1:-}/bin" ] || usage
build=$1
bin=$1/bin
here=$(dirname "$0")
shift
self_test=
results=${OUT:-gpu-results}
while :; do
  case ${1:-} in
    --self-test) self_test=$1 && shift ;;
    --results) results=${2:?} && shift 2 ;;
    *) break ;;
  esac
done
backend=cuda
[ ! -e /dev/kfd ] || [ -n "$self_test" ] || backend=hip

part_instructions() {
  "$bin/assay_compare_instructions" $self_test ${self_test:+--cases 64} --save "$files"
}

part_tests() {
  filter='*Cuda*'
  [ $backend = cuda ] || filter='*Hip*'
  "$bin/assay_tests" --gtest_filter="$filter" 2>&1 | tee "$work/tests.log"
  # GoogleTest passes when it skips every test, and when it finds none.
  grep -q '^\[  FAILED  \]' "$work/tests.log" && return 1
  grep -q '^\[  PASSED  \]' "$work/tests.log" || return 1
  ! grep -q '^\[  SKIPPED \]\|^\[  PASSED  \] 0 tests' "$work/tests.log" || return 3
}

# A GPU shows no race that changes no result, so only a right kernel's verdict can fail this part.
part_gallery() {
  if [ ! -s "$build/gpu-gallery/list" ]; then
    echo "the gallery was not built, which takes nvcc"
    return 3
  fi
  xargs -L 1 -P "$(nproc)" sh -c '
    "$0" check "$1/$3.assay" --kernel "$1/$3.so" --target "$4" --on device --output "$2" \
      >"$2/$3.txt" 2>&1
    echo "$5 $3: exit $?"' "$bin/assay" "$build/gpu-gallery" "$files" \
    <"$build/gpu-gallery/list" | tee "$work/gallery.log"
  count() { grep -c "$1" "$work/gallery.log"; }
  echo "$(count '^right.* 0$') of $(count ^right) right kernels pass," \
    "and $(count '^wrong.* 1$') of $(count ^wrong) wrong ones fail"
  [ "$(count '^right.* [03]$')" = "$(count ^right)" ] || return 1
  [ "$(count '^right.* 3$')" = 0 ] || return 3
}

part_products() {
  "$bin/assay_beside_blas" "$bin/assay" --backend $backend $self_test ${self_test:+--size 64}
}

part_streaming() {
  "$bin/assay_beside_blas" "$bin/assay" --streaming $self_test ${self_test:+--size 64}
}

part_pytorch() {
  python=${ASSAY_PYTHON:-python3}
  if [ -n "$self_test" ] || ! "$python" -c 'import ml_dtypes, torch'; then
    echo "this takes a GPU, and a Python with PyTorch and ml_dtypes; ASSAY_PYTHON can name one"
    return 3
  fi
  "$python" "$here/beside_pytorch.py" "$bin/assay" --targets
}

part_gate() {
  "$bin/assay" gate --quick --backend hip --require device
}

# Each part is this script again, so that `timeout` ends all that it has started.
if [ "${1:-}" = --inside ]; then
  work=$3
  files=$work/$2
  mkdir "$files"
  "part_$2"
  exit
fi

if [ $# = 0 ]; then
  set -- instructions tests gallery products streaming pytorch
  [ $backend = cuda ] || set -- tests gate products
fi
for part; do
  command -v "part_$part" >/dev/null || usage
done
if [ -z "$self_test" ] && ! "$bin/assay" backends | grep -q "^$backend.*available on [^t]"; then
  echo "There is no GPU that assay can use. Nothing was run."
  exit 3
fi

mkdir -p "$results"
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
status=0
for part; do
  echo "## $part" | tee -a "$results/log.txt"
  {
    timeout 480 "$0" "$build" $self_test --inside "$part" "$work" 2>&1
    echo $? >"$work/status"
  } | tee "$work/log" | tee -a "$results/log.txt"
  # Running out of time hides no failure, and the tests take that long only if a kernel hangs.
  if [ "$(cat "$work/status")" = 124 ]; then
    if [ "$part" = tests ] || grep -Eq 'FAIL|^right.* exit ([124-9]|[0-9]{2,})$' "$work/log"; then
      echo 1 >"$work/status"
    fi
  fi
  # A few files of a modest size are easy to bring back from a rented machine.
  rmdir "$work/$part" 2>/dev/null ||
    tar -C "$work" -cz "$part" | split -b 16000000 - "$results/$part.tar.gz."
  rm -rf "${work:?}/$part"
  case $(cat "$work/status") in
    0) outcome=passed ;;
    3 | 124)
      outcome="not run in full"
      [ $status = 1 ] || status=3
      ;;
    *)
      outcome=FAILED
      status=1
      ;;
  esac
  echo "$part: $outcome${self_test:+, in a self-test with no GPU}" | tee -a "$results/summary.txt"
done
exit $status
