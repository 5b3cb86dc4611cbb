# Building on a machine that has a compiler, CMake, Ninja and Python, but can install nothing.

carried=$PWD/build/carried

# On a Debian machine that can: gathers the other dependencies in build/carried.
carry_dependencies() {
  rm -rf "$carried"
  mkdir -p "$carried"
  # Links are followed, since zlib's leads to a version that the other machine may not have.
  dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'libhwy*' 'libfmt*' nlohmann-json3-dev \
    'libjpeg*' 'libpng*-dev' 'libpng16*' zlib1g-dev |
    sed -n 's/^installed //p' | xargs dpkg-query --listfiles |
    grep -E '^/usr/(include|lib|share/cmake)/' | cut -c2- |
    tar -C / --no-recursion --dereference -cf - -T - | tar -C "$carried" -xf -
  .venv/bin/pip install --quiet --no-deps --target "$carried/python" \
    "$(grep nanobind requirements-dev.txt)"
  echo "Copy $carried with the checkout, and run ./dev there with GLUEBALL_OFFLINE=1"
}

# Takes $PYTHON or python3 as it is. LAPACK and GoogleTest are not carried, so the build lacks them.
configure_offline() {
  export CMAKE_PREFIX_PATH=$carried/usr${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  export PYTHONPATH=$PWD/python:$carried/python${PYTHONPATH:+:$PYTHONPATH}
  if [[ ! -e .venv/bin/python ]]; then
    mkdir -p .venv/bin
    # A link would lose the packages of the interpreter's own virtual environment.
    printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$(command -v "${PYTHON:-python3}")" >.venv/bin/python
    chmod +x .venv/bin/python
  fi
  [[ -f build/dev/build.ninja ]] ||
    cmake --preset dev --log-level=WARNING -DGLUEBALL_LAPACK=OFF -DGLUEBALL_TESTS=OFF
}
