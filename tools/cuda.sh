# Makes CUDA toolkits, for building the GPU plug-ins, from NVIDIA's Python packages.
source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

# need_cuda_toolkit MAJOR_VERSION
# Lays build/cuda/toolkit-MAJOR_VERSION out as CMake expects a toolkit to be.
need_cuda_toolkit() {
  local packages=$PWD/build/cuda/packages-$1 toolkit=$PWD/build/cuda/toolkit-$1
  need_environment "$packages" "tests/cuda/requirements-$1.txt" --no-cache-dir
  [[ $toolkit/version.txt -nt $packages/requirements-$1.txt ]] && return
  rm -rf "$toolkit"
  mkdir -p "$toolkit"/{bin,include,lib64}
  local nvidia=("$packages"/lib/python*/site-packages/nvidia) file name
  for file in "${nvidia[0]}"/*/include; do cp -rsf "$file/." "$toolkit/include"; done
  for file in "${nvidia[0]}"/*/lib/*.so.*; do
    name=$(basename "$file")
    ln -sf "$file" "$toolkit/lib64/$name"
    ln -sf "$name" "$toolkit/lib64/${name%%.so.*}.so"
  done
  sed -nE 's/^nvidia-cuda-runtime.*==/CUDA Version /p' "tests/cuda/requirements-$1.txt" \
    >"$toolkit/version.txt"
}

# Makes both, and lists them for GLUEBALL_CUDA in `cuda_toolkits`.
need_cuda_toolkits() {
  need_cuda_toolkit 13 &
  need_cuda_toolkit 12
  wait $!
  cuda_toolkits="$PWD/build/cuda/toolkit-12;$PWD/build/cuda/toolkit-13"
}
