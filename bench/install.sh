#!/usr/bin/env bash
# Installs what the benchmark compares with, into caches outside the checkout, and prints its paths.
#
#     install.sh peers    a Python that has the pinned peers
#     install.sh llama    llama-server, then the model's GGUF file
set -euo pipefail
cd "$(dirname "$0")"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-bench

case ${1:-} in
peers)
    venv=$cache/venv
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
    # The tests' llama.cpp has no AVX, which would flatter folkmoot. Debian's suits the processor.
    server=$cache/llama/llama-server
    if [[ ! -x $server ]]; then
        source ../.ci/debian.sh
        unpack_debian "$cache/llama" forky install llama.cpp-tools
        loader=$(echo "$cache"/llama/usr/lib/*-linux-gnu/ld-linux-*) libraries=${loader%/*}
        # It needs its own C library, and looks for its back ends in the working folder.
        printf '#!/usr/bin/env bash\ncd %q && exec %q --library-path %q %q "$@"\n' \
            "$libraries"/ggml/backends* "$loader" "$libraries:$libraries/llama" \
            "$cache/llama/usr/bin/llama-server" >"$server"
        chmod +x "$server"
    fi
    printf '%s\n' "$server" "$_models/SmolLM2-360M-Instruct.gguf"
    ;;
*)
    echo "usage: install.sh peers|llama" >&2
    exit 2
    ;;
esac
