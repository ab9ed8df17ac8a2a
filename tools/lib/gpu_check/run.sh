#!/bin/sh
# Checks leakd on this machine's GPU. PYTHON names the interpreter that has PyTorch, if python3 does not.
bundle=$(dirname "$(realpath "$0")")
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "gpu-check: it needs Python 3.11 or later. Name one in PYTHON." >&2
  exit 2
fi
export PYTHONPATH="$bundle/tests${PYTHONPATH:+:$PYTHONPATH}"
if [ -d "$bundle/doubles" ]; then
  echo "These are test doubles. No GPU is used."
  CUDA_DOUBLE_FOLDER=$(mktemp -d)
  trap 'rm -r "$CUDA_DOUBLE_FOLDER"' EXIT
  export CUDA_DOUBLE_START_SECONDS=1 # a real driver is slow to start too
  export CUDA_DOUBLE_FOLDER LD_LIBRARY_PATH="$bundle/doubles" PYTHONPATH="$bundle/doubles/site-packages:$PYTHONPATH"
fi
"$python" -B -m gpu_check "$@"
