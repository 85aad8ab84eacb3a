#!/usr/bin/env bash
# wheel.sh PYTHON_VERSION...: builds a manylinux_2_28 wheel in dist/ for each version. `./run wheel` calls it.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly work=$PWD/build/manylinux
readonly tools=$work/tools notices=$work/notices
readonly compilers=$tools/bin/x86_64-conda-linux-gnu

# create PREFIX ARGUMENT...: makes a conda environment, unless it is there.
create() { [[ -d $1/conda-meta ]] || micromamba create -y -q -c conda-forge -p "$@"; }

# The wheel shares libstdc++ with Halide, PyTorch and C++ callers, so it must use the system's, which may be as old as
# that of GCC 7. A linker script takes what that version has from the shared library, and the rest from the archive.
limit_libstdcxx() {
  create "$work/gcc7" --no-deps libstdcxx-ng=7.5.0
  mkdir -p "$work/link"
  echo "INPUT(\"$work/gcc7/lib/libstdc++.so.6\" -l:libstdc++.a)" >"$work/link/libstdc++.so"
}

# Gathers the licences of the libraries whose code is in the wheel.
gather_notices() {
  local package folder
  rm -rf "$notices" && mkdir -p "$notices"
  for package in cli11 fmt libboost nlohmann_json xxhash; do
    folder=$("$python" -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
      <"$tools/conda-meta/$package"-[0-9]*.json)
    cp -r "$folder/info/licenses" "$notices/$package"
  done
  cp -r "$tools/share/licenses/libstdc++" "$notices/"
  cp -r "$prefix"/lib/python3.[0-9][0-9]/site-packages/pybind11-*.dist-info/licenses "$notices/pybind11"
}

build_wheel() {
  local prefix=$work/python$1
  local python=$prefix/bin/python
  create "$prefix" "python=$1" pip
  "$python" -m pip install -q -r packaging/requirements.txt
  gather_notices
  rm -rf "$work/raw"
  # conda-forge's libfmt needs a newer libstdc++, so fmt is compiled in.
  CC=$compilers-gcc CXX=$compilers-g++ CXXFLAGS=-DFMT_HEADER_ONLY PATH=$prefix/bin:$PATH \
    LDFLAGS="-L$work/link -Wl,--as-needed,--exclude-libs,libstdc++.a" \
    "$python" -m pip wheel -v --no-deps --no-build-isolation -w "$work/raw" . -C build-dir="$work/build" \
    -C cmake.args="-UPython_*;-U_Python*;-UHalide*;-Upybind11*" -C cmake.define.CMAKE_PREFIX_PATH="$tools" \
    -C cmake.define.Boost_USE_STATIC_LIBS=OFF -C cmake.define.TILEWRIGHT_NOTICES="$notices"
  PATH=$prefix/bin:$PATH LD_LIBRARY_PATH=$tools/lib \
    auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --exclude libHalide.so -w dist "$work"/raw/*.whl
}

# Installs the wheel with no compiler to be found, runs the demo, and runs a generated library on glibc 2.28 itself.
try_wheel() {
  local trial=$work/trial glibc=$tools/x86_64-conda-linux-gnu/sysroot/lib64 example=$PWD/examples/c/main.c
  rm -rf "$trial"
  "$work/python$1/bin/python" -m venv "$trial"
  PATH=$trial/bin "$trial/bin/pip" install -q --only-binary :all: dist/tilewright-*-"cp${1/./}"-manylinux*.whl
  (
    cd "$trial"
    bin/tilewright demo
    bin/tilewright build linear --target cpu --dtype f32 --dim M=1..64 --dim N=2 --dim K=3 -o linear
    "$compilers-gcc" "$example" -I linear -L linear -llinear -o example
    [[ $("$glibc/ld-linux-x86-64.so.2" --library-path "linear:$glibc:$tools/lib" ./example) == $'11 26\n14 35' ]]
  )
}

create "$tools" -f packaging/environment.yml
limit_libstdcxx
for version in "$@"; do
  build_wheel "$version"
  try_wheel "$version"
done
ls dist/*.whl
