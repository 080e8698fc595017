# shellcheck shell=bash
# Installs bubblewrap and the vendors' own clients, which the tests run against folkmoot, and exports
#
#   FOLKMOOT_TEST_CLIENTS   a Python that has those clients and pytest
#   FOLKMOOT_TEST_SANDBOX   1, since this machine must then be able to confine programs
#
#   source .ci/clients.sh
#
# Needs Debian and Python 3.10 or later. It installs only when a version below has changed.

install_clients() {
    local packages=(
        "a2a-sdk[http-server]==1.4.1" anthropic==2.25.0 google-genai==3.12.0 openai==3.76.1
        pytest==9.2.0 uvicorn==0.58.0
    )
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/clients" as_root=()

    if ! command -v bwrap >/dev/null; then
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq >&2 || return
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq bubblewrap >&2 || return
    fi
    if [[ "$(cat "$root/installed" 2>/dev/null)" != "${packages[*]}" ]]; then
        python3 -m venv "$root" || return
        "$root/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}" >&2 || return
        echo "${packages[*]}" >"$root/installed"
    fi

    export FOLKMOOT_TEST_CLIENTS="$root/bin/python" FOLKMOOT_TEST_SANDBOX=1
}

install_clients
