#!/usr/bin/env bash
# usage: bundle.sh NEW_FOLDER [--doubles]
#
# Packs what has been built into the folder, and that into NEW_FOLDER.tar.gz. It is laid out as the project is, so that
# tests/harness works in it.
set -euo pipefail
bundle=$(realpath -m -- "$1")
# shellcheck source=../setup.sh
source "$(dirname "$0")/../setup.sh"

readonly limit_mib=40
toolkit=$(echo build/venvs/cuda/lib/*/site-packages/nvidia/cu*)
runtimes=$toolkit/lib

mkdir "$bundle"
mkdir -p "$bundle"/{build/jobs,tests/workloads}
cp -r tests/harness "$bundle/tests"
cp -r tests/workloads/gpu "$bundle/tests/workloads"
install -D -m 644 -t "$bundle/tests/gpu_check" tools/lib/gpu_check/*.py
install tools/lib/gpu_check/run.sh "$bundle/run"
for component in programs dependencies; do
  cmake --install build --prefix "$bundle/build" --component $component --strip >/dev/null
done
if [[ ${2:-} == --doubles ]]; then
  runtimes=build/doubles
  install -D -t "$bundle/doubles" build/doubles/*.so*
  install -D -m 644 -t "$bundle/doubles/site-packages" tests/doubles/torch_double/torch.py
fi

# The jobs launch no kernel, so they need no nvcc. The double of libcuda stands in for the driver only while linking.
jobs=$bundle/build/jobs
compile() {
  gcc -O2 -g -pthread -ffile-prefix-map="$PWD"=. -isystem "$toolkit/include" "tests/workloads/gpu/$1" -o "$jobs/$2" "${@:3}"
}
cp "$runtimes"/libcudart.so.* "$jobs"
static=(-shared -fPIC "$runtimes/libcudart_static.a" "-Wl,--exclude-libs,ALL")
compile measured_host.c measured_host
compile svm_gpu_plugin.c static.so "${static[@]}"
compile svm_gpu_plugin.c fixed.so -DFIXED "${static[@]}"
compile svm_gpu_plugin.c shared.so -shared -fPIC "$jobs"/libcudart.so.* "-Wl,--disable-new-dtags,-rpath,\$ORIGIN"
compile graph_job.c graph_job build/doubles/libcuda.so.1

find "$bundle" -name __pycache__ -prune -exec rm -r {} +
tar -C "${bundle%/*}" -czf "$bundle.tar.gz" --owner=0 --group=0 "${bundle##*/}"
read -r size_mib _ < <(du -m --apparent-size "$bundle.tar.gz")
((size_mib < limit_mib)) || die "$bundle.tar.gz has $size_mib MiB, and must stay under $limit_mib"
step "$bundle.tar.gz has $size_mib MiB"
