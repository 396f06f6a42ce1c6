#!/usr/bin/env bash
# Build the kernels another way, in a temporary copy of the project, and test it there.
#
#   scripts/check-kernels.sh clang|sanitize|arm [PYTEST ARGUMENTS]
#
# clang     builds with clang.
# sanitize  builds with gcc's address and undefined-behaviour sanitisers.
# arm       cross-compiles the sampler for AArch64 and runs its tests under qemu. It needs Debian's
#           qemu-user and gcc-aarch64-linux-gnu, and micromamba to fetch a Python for ARM.
#
# PYTHON names an interpreter with the `test` extra, Cython and setuptools; the default is .venv's.
# KEEP names a directory to work in and to keep, so that the next run builds only what has changed.
set -euo pipefail
cd "$(dirname "$0")/.."
mode=${1:-}
python=${PYTHON:-$PWD/.venv/bin/python}
if [[ ${KEEP:-} ]]; then
    work=$(mkdir -p "$KEEP/$mode" && cd "$KEEP/$mode" && pwd)
else
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
fi

arm_python=3.14 # Easier to find for ARM than 3.15, and enough for the sampler's modules.

fetch_arm_python() {
    micromamba create -qy -p "$work/arm" --platform linux-aarch64 -c conda-forge \
        --no-pyc "python=$arm_python" libstdcxx
    "$python" -m pip install -q --target "$work/wheels" --only-binary :all: --no-compile \
        --python-version "$arm_python" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        hypothesis pandas pyarrow pytest scikit-learn
}

tests=(tests/{text,trees,topics,features,io,ranking} tests/models/hmm_lda)
tests+=(tests/evaluation/test_metrics.py)
export PYTHONPATH=$work/copy # For the processes that tests start.
case $mode in
clang)
    build=(CC=clang LDSHARED="clang -shared")
    run=("$python")
    ;;
sanitize)
    checks="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    build=(CC=gcc CFLAGS="$checks -fno-wrapv" LDFLAGS="$checks")
    # Python is not instrumented, so the runtime is loaded first, and leak detection is off.
    runtime="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
    run=(env LD_PRELOAD="$runtime" ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc "$python")
    ;;
arm)
    [[ -d $work/wheels ]] || fetch_arm_python
    build=(
        CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" SETUPTOOLS_EXT_SUFFIX=.so
        CFLAGS="-I$work/arm/include/python$arm_python"
    )
    run=(env PYTHONPATH="$work/wheels" qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu)
    run+=(-E LD_LIBRARY_PATH="$work/arm/lib" "$work/arm/bin/python3")
    tests=(tests/topics/test_sampler.py)
    ;;
*)
    echo "usage: $0 clang|sanitize|arm [PYTEST ARGUMENTS]" >&2
    exit 2
    ;;
esac
if (($# > 1)); then tests=("${@:2}"); fi

mkdir -p "$work/copy"
git ls-files -z | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/copy"
cd "$work/copy"
if [[ $mode == arm ]]; then find helpful -mindepth 2 -name '*.pyx' -delete; fi
env "${build[@]}" "$python" setup.py -q build_ext --inplace -j "$(getconf _NPROCESSORS_ONLN)"
# A sanitiser writes its report to the real stderr and then ends the process.
"${run[@]}" -m pytest -q --capture=sys "${tests[@]}"
