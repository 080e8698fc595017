# shellcheck shell=bash
# Checks the dashboard's scripts with their type checker, linter and formatter, and exports
# FOLKMOOT_TEST_CHROMIUM: the browser that its tests drive, and FOLKMOOT_TEST_NODE: a Node.js that
# finds OpenAI's client from the dashboard's tests.
#
#   source .ci/dashboard.sh
#
# Needs npm and Node.js 20.19 or later. It installs Debian's Chromium where there is none, and the
# tools in crates/dashboard/package.json when that file has changed, into an ignored folder.

check_dashboard() {
    local root chromium as_root=()
    root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../crates/dashboard" && pwd) || return

    if ! chromium=$(command -v "${FOLKMOOT_TEST_CHROMIUM:-chromium}"); then
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq >&2 || return
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --no-install-recommends chromium fonts-liberation >&2 || return
        chromium=$(command -v chromium) || return
    fi

    if ! cmp -s "$root/package.json" "$root/node_modules/.installed"; then
        npm install --prefix "$root" --no-package-lock --ignore-scripts --no-audit --no-fund \
            --loglevel=error >&2 || return
        cp "$root/package.json" "$root/node_modules/.installed" || return
    fi

    npm run --prefix "$root" --silent check >&2 || return
    export FOLKMOOT_TEST_CHROMIUM="$chromium"
    FOLKMOOT_TEST_NODE=$(command -v node) && export FOLKMOOT_TEST_NODE
}

check_dashboard
