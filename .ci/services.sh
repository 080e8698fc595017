# shellcheck shell=bash
# What the tests on real models need. From bash, on Linux:
#
#     source .ci/services.sh && start_services
#     cargo xtask test
#
# start_services installs what is missing, starts llama-server, and exports
#
#     FOLKMOOT_TEST_LLAMA_URL     the server, with SmolLM2-360M-Instruct
#     FOLKMOOT_TEST_LOCAL_MODEL   a folder with SmolLM2-135M-Instruct as safetensors
#     FOLKMOOT_TEST_GGUF          the same model as one Q8_0 GGUF file
#
# The server stops with stop_services, or when the shell exits. Everything is kept in
# $FOLKMOOT_CI_CACHE, and gets its final name only when it is whole, so an interrupted run does no
# harm. Errors are passed up by hand, because a sourced file cannot rely on `set -e`.

FOLKMOOT_CI_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
FOLKMOOT_CI_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci
FOLKMOOT_CI_VENV=$FOLKMOOT_CI_CACHE/venv
_llama_build=9222
_llama_prefix=$FOLKMOOT_CI_CACHE/llama.cpp-$_llama_build
_models=$FOLKMOOT_CI_CACHE/models

_say() { printf 'services: %s\n' "$*" >&2; }
_fail() { _say "$@"; return 1; }

_install_llama_cpp() {
    [[ -e $_llama_prefix/.installed ]] && return
    command -v micromamba >/dev/null ||
        _fail "micromamba is needed to install llama.cpp, and is not on PATH." \
            "Install it: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" ||
        return
    _say "installing llama.cpp"
    rm -rf "$_llama_prefix"
    micromamba create --yes --quiet --prefix "$_llama_prefix" --override-channels \
        --channel conda-forge "llama.cpp=$_llama_build=cpu*" && touch "$_llama_prefix/.installed"
}

_install_python_tools() {
    local wanted=$FOLKMOOT_CI_DIR/requirements.txt
    cmp -s "$wanted" "$FOLKMOOT_CI_VENV/requirements.txt" && return
    _say "installing the Python tools"
    python3 -m venv --clear "$FOLKMOOT_CI_VENV" &&
        "$FOLKMOOT_CI_VENV/bin/pip" install --quiet --disable-pip-version-check -r "$wanted" &&
        cp "$wanted" "$FOLKMOOT_CI_VENV/requirements.txt"
}

# _download URL FILE SHA256
_download() {
    [[ -e $2 ]] && return
    _say "downloading $1"
    local attempt
    for attempt in 1 2 3 4 5 6; do
        # A large transfer sometimes breaks off, so each attempt goes on from the one before.
        curl --fail --silent --show-error --location --speed-limit 1000 --speed-time 120 \
            --continue-at - --create-dirs --output "$2.part" "$1" && break
        sleep "$attempt"
    done
    if ! sha256sum --check --status <<<"$3  $2.part"; then
        rm -f "$2.part"
        _fail "$1 did not arrive whole, with the pinned SHA-256; check the network and run this again"
        return
    fi
    mv "$2.part" "$2"
}

# _install_model NAME COMMIT CONFIG_SHA256 WEIGHTS_SHA256
_install_model() {
    local from=${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/$1/resolve/$2 to=$_models/$1
    local converter=$FOLKMOOT_CI_DIR/to_gguf.py
    _download "$from/config.json" "$to/config.json" "$3" &&
        _download "$from/model.safetensors" "$to/model.safetensors" "$4" &&
        _download "$from/tokenizer.json" "$to/tokenizer.json" \
            9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c &&
        _download "$from/tokenizer_config.json" "$to/tokenizer_config.json" \
            4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df || return

    [[ -e $to.gguf ]] && cmp -s "$converter" "$to.converter" && return
    _say "converting $1 to GGUF"
    "$FOLKMOOT_CI_VENV/bin/python" "$converter" "$to" "$to.gguf.part" &&
        mv "$to.gguf.part" "$to.gguf" && cp "$converter" "$to.converter"
}

# Installs llama.cpp, the Python tools and the models. Runs that share the cache take turns.
install_services() {
    mkdir -p "$FOLKMOOT_CI_CACHE" || return
    (
        flock 9 && _install_llama_cpp && _install_python_tools &&
            _install_model SmolLM2-135M-Instruct 12fd25f77366fa6b3b4b768ec3050bf629380bac \
                8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a \
                5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c &&
            _install_model SmolLM2-360M-Instruct a10cc1512eabd3dde888204e902eca88bddb4951 \
                224f72354f10d617a359cc82ad15a3c96e866b9b2ffadb81997eeea9e88e22ee \
                e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e
    ) 9>"$FOLKMOOT_CI_CACHE/install.lock"
}

# The server picks a free port itself and names it in its log, so no other program can take the
# port in between.
_await_llama_server() {
    local url deadline=$((SECONDS + 300))
    while kill -0 "$_llama_pid" 2>/dev/null && ((SECONDS < deadline)); do
        url=$(grep -Eo -m1 'http://127\.0\.0\.1:[1-9][0-9]*' "$_llama_log" || true)
        if [[ $url ]] && curl --fail --silent --noproxy '*' --max-time 5 "$url/health" >/dev/null; then
            export FOLKMOOT_TEST_LLAMA_URL=$url
            return
        fi
        sleep 0.5
    done
    tail -n 30 "$_llama_log" >&2
    stop_services
    _fail "llama-server did not become healthy; the end of its log is above"
}

start_services() {
    install_services || return
    stop_services
    _llama_log=$(mktemp) || return
    # One thread: llama.cpp's threads wait for each other by spinning, which all but stops the
    # server when tests keep the other cores busy.
    "$_llama_prefix/bin/llama-server" --host 127.0.0.1 --port 0 \
        --model "$_models/SmolLM2-360M-Instruct.gguf" --alias smollm2 \
        --jinja --chat-template-file "$FOLKMOOT_CI_DIR/chat-with-tools.jinja" \
        --temp 0 --parallel 4 --ctx-size 16384 --threads "${FOLKMOOT_CI_LLAMA_THREADS:-1}" \
        </dev/null >"$_llama_log" 2>&1 &
    _llama_pid=$!
    trap stop_services EXIT
    _await_llama_server || return
    export FOLKMOOT_TEST_LOCAL_MODEL=$_models/SmolLM2-135M-Instruct
    export FOLKMOOT_TEST_GGUF=$_models/SmolLM2-135M-Instruct.gguf
    _say "llama-server is at $FOLKMOOT_TEST_LLAMA_URL, and logs to $_llama_log"
}

stop_services() {
    [[ ${_llama_pid:-} ]] || return 0
    # It holds nothing worth saving, and a gentler signal waits for the requests in flight.
    kill -KILL "$_llama_pid" 2>/dev/null || true
    wait "$_llama_pid" 2>/dev/null || true
    rm -f "$_llama_log"
    unset _llama_pid FOLKMOOT_TEST_LLAMA_URL
}
