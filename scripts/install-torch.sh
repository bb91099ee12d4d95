#!/bin/sh
# On Linux, pip's default PyTorch brings gigabytes of CUDA libraries. Without a GPU, take the CPU build.
# If there is none to be had, this does nothing, and installing Outerfold takes the default one.
python=$1
"$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' && exit 0
[ "$(uname)" = Linux ] || exit 0
nvidia-smi -L >/dev/null 2>&1 && exit 0

echo "No GPU found: installing the CPU build of PyTorch."
# The tested release from wherever pip already looks, such as a site's mirror; then PyTorch's own index.
"$python" -m pip install --quiet 'torch==2.13.0+cpu' 2>/dev/null ||
    "$python" -m pip install --quiet --retries 1 --index-url https://download.pytorch.org/whl/cpu 'torch>=2.11' ||
    echo "The CPU build is not available, so the default build will be installed."
