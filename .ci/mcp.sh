# shellcheck shell=bash
# Installs the other ends of the MCP tests, which start and stop them, and exports
#
#   FOLKMOOT_TEST_MCP_PYTHON    a Python that has the official SDK
#   FOLKMOOT_TEST_MCP_SERVERS   a folder with node and the reference servers
#
#   source .ci/mcp.sh
#
# Needs Python 3.10, npm and Node.js 20, or later. It installs only when a version below has changed.

install_mcp_sdk() {
    local package=mcp==2.4.1
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/mcp"

    if [[ "$(cat "$root/installed" 2>/dev/null)" != "$package" ]]; then
        python3 -m venv --clear "$root" || return
        "$root/bin/pip" install --quiet --disable-pip-version-check "$package" >&2 || return
        echo "$package" >"$root/installed"
    fi

    export FOLKMOOT_TEST_MCP_PYTHON="$root/bin/python"
}

install_mcp_servers() {
    local packages=(@modelcontextprotocol/server-{everything,filesystem}@2026.8.31)
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/mcp-servers"

    if [[ "$(cat "$root/installed" 2>/dev/null)" != "${packages[*]}" ]]; then
        npm install --prefix "$root" --ignore-scripts --no-audit --no-fund --loglevel=error \
            "${packages[@]}" >&2 || return
        echo "${packages[*]}" >"$root/installed"
    fi
    ln -sf "$(node -p process.execPath)" "$root/node_modules/.bin/node" || return

    export FOLKMOOT_TEST_MCP_SERVERS="$root/node_modules/.bin"
}

install_mcp_sdk && install_mcp_servers
