#!/usr/bin/env bash
# Installs what the benchmark compares with, into caches outside the checkout, and prints its paths.
#
#     install.sh peers    a Python that has the pinned peers
#     install.sh llama    llama-server, then the model's GGUF file
set -euo pipefail
cd "$(dirname "$0")"

case ${1:-} in
peers)
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-bench/venv
    if ! cmp -s python/requirements.txt "$venv/requirements.txt"; then
        echo "installing the Python peers" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r python/requirements.txt >&2
        cp python/requirements.txt "$venv/"
    fi
    echo "$venv/bin/python"
    ;;
llama)
    source ../.ci/services.sh
    install_services >&2
    printf '%s\n' "$_llama_prefix/bin/llama-server" "$_models/SmolLM2-360M-Instruct.gguf"
    ;;
*)
    echo "usage: install.sh peers|llama" >&2
    exit 2
    ;;
esac
