# shellcheck shell=bash
# Installs the official Python SDK of MCP, which is the other end of the MCP tests, and exports
# FOLKMOOT_TEST_MCP_PYTHON: the Python that has it. The tests start and stop their servers.
#
#   source .ci/mcp.sh
#
# Needs Python 3.10 or later. It installs only when the version below has changed.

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

install_mcp_sdk
