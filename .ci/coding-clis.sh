# shellcheck shell=bash
# Installs the claude, codex and gemini programs that the tests drive, and exports
# FOLKMOOT_TEST_CODING_CLIS: a folder that holds those three and node.
#
#   source .ci/coding-clis.sh
#
# Needs npm and Node.js 20 or later. It installs only when the versions below have changed.

install_coding_clis() {
    local packages=(
        @anthropic-ai/claude-code@2.1.358
        @openai/codex@0.177.3
        @google/gemini-cli@0.72.0
    )
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/coding-clis"
    local node program

    if ! node=$(node -p 'parseInt(process.versions.node) >= 20 ? process.execPath : process.exit(1)'); then
        echo "the coding CLIs need Node.js 20 or later on PATH" >&2
        return 1
    fi

    if [[ "$(cat "$root/installed" 2>/dev/null)" != "${packages[*]}" ]]; then
        rm -rf "$root" && mkdir -p "$root/bin" || return
        npm install --prefix "$root" --ignore-scripts --no-audit --no-fund --loglevel=error \
            "${packages[@]}" >&2 || return
        # The one install script that is needed: it puts claude's native binary in place.
        "$node" "$root/node_modules/@anthropic-ai/claude-code/install.cjs" >&2 || return
        for program in claude codex gemini; do
            ln -s "../node_modules/.bin/$program" "$root/bin/$program" || return
        done
        echo "${packages[*]}" >"$root/installed"
    fi

    [[ "$root/bin/node" -ef "$node" ]] || ln -sf "$node" "$root/bin/node" || return
    export FOLKMOOT_TEST_CODING_CLIS="$root/bin"
}

install_coding_clis
