#!/usr/bin/env bash
# Packs all that run.sh needs into one file, for a GPU machine with no network and no compiler.
# There: tar xf assay-gpu.tar && assay-gpu/run
set -euo pipefail

if (($# != 2)); then
  echo "usage: bundle.sh BUILD_DIRECTORY OUTPUT.tar" >&2
  exit 2
fi
build=$1
output=$2
limit=50000000

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/assay-gpu
payload=$work/payload

# add_programs ROOT PROGRAM... gives each a script in ROOT/bin that starts it with this machine's
# loader and libraries, since the other machine's glibc may be older.
add_programs() {
  local root=$1 program name loader
  mkdir -p "$root"/{bin,lib,libexec}
  for program in "${@:2}"; do
    name=${program##*/}
    strip -o "$root/libexec/$name" "$program"
    ldd "$program" | grep -o '/[^ ]*' | xargs cp --dereference --target-directory "$root/lib"
    loader=$(basename "$root"/lib/ld-linux*)
    cat >"$root/bin/$name" <<END
#!/bin/sh
root=\${0%/*}/..
exec "\$root/lib/$loader" --library-path "\$root/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}" \\
  "\$root/libexec/$name" "\$@"
END
    chmod +x "$root/bin/$name"
  done
}

add_programs "$payload" "$build"/bin/assay{,_tests,_compare_instructions,_beside_blas} \
  "$(command -v z3)"
here=$(dirname "$0")
mkdir -p "$payload"/{bench/gpu,lib/assay/emulator}
cp "$here"/{run.sh,beside_pytorch.py} "$payload/bench/gpu"
cp "$here"/../{measuring,workloads}.py "$payload/bench"

# assay finds the program that holds a user's kernel beside the emulator's driver.
add_programs "$payload" "$build/lib/assay/assay_device_harness"
sed 's|/\.\.$|/../..|' "$payload/bin/assay_device_harness" >"$payload/lib/assay/assay_device_harness"
chmod +x "$payload/lib/assay/assay_device_harness"
cp --dereference "$build/lib/assay/emulator/libcuda.so.1" "$payload/lib/assay/emulator"
[[ ! -d $build/gpu-gallery ]] || cp -r "$build/gpu-gallery" "$payload"

# NVIDIA's libraries ask for these parts of glibc, which must match the rest.
glibc=$(dirname "$(ldd "$build/bin/assay" | grep -o '/[^ ]*/libc\.so\.6')")
cp --dereference "$glibc"/lib{dl.so.2,pthread.so.0,rt.so.1} "$payload/lib"

# assay looks here last, so a toolkit on the other machine, which suits its driver, comes first.
packed_nvrtc=$payload/nvrtc/nvidia/cu13/lib
for directory in "${CUDA_HOME:-/usr/local/cuda}/lib64" "$build/nvrtc/nvidia/cu13/lib"; do
  if [[ -e $directory/libnvrtc.so.13 && ! -d $packed_nvrtc ]]; then
    mkdir -p "$packed_nvrtc"
    cp --dereference "$directory"/libnvrtc{.so.13,-builtins.so.13.?} "$packed_nvrtc"
  fi
done
[[ -d $packed_nvrtc ]] || echo "bundle.sh: no NVRTC 13 here; the other machine must have one" >&2
for directory in "${CUDA_HOME:-/usr/local/cuda}/lib64" "$build/nvcc/nvidia/cu13/lib"; do
  [[ ! -e $directory/libcudart.so.13 ]] || install -D -t "$packed_nvrtc" "$directory/libcudart.so.13"
done

# Only xz gets NVRTC under the limit, so the bundle carries its own.
add_programs "$bundle/unpacker" "$(command -v xz)"
echo "bundle.sh: compressing, which takes a minute or two" >&2
tar -C "$payload" -c . | xz --threads=0 --x86 --lzma2=preset=6,dict=32MiB >"$bundle/payload.tar.xz"

cat >"$bundle/run" <<'END'
#!/bin/sh
set -eu
here=$(cd "$(dirname "$0")" && pwd)
if [ ! -e "$here/unpacked/complete" ]; then
  mkdir -p "$here/unpacked"
  "$here/unpacker/bin/xz" -dc "$here/payload.tar.xz" | tar -C "$here/unpacked" -xf -
  : >"$here/unpacked/complete"
fi
export ASSAY_Z3="$here/unpacked/bin/z3" ASSAY_CACHE_DIR="${ASSAY_CACHE_DIR:-$here/cache}"
exec "$here/unpacked/bench/gpu/run.sh" "$here/unpacked" "$@"
END
chmod +x "$bundle/run"

tar -C "$work" -cf "$output" assay-gpu
bytes=$(stat --format %s "$output")
echo "$output: $((bytes / 1000000)).$((bytes / 100000 % 10)) MB"
if ((bytes > limit)); then
  echo "bundle.sh: that is over the limit of $((limit / 1000000)) MB" >&2
  exit 1
fi
