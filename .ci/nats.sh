# shellcheck shell=bash
# Unpacks Debian's nats-server, and exports FOLKMOOT_TEST_NATS_SERVER: the program's path. The tests
# start and stop their servers.
#
#   source .ci/nats.sh
#
# Needs Debian 12 or later, and no root: apt keeps its lists in the cache and installs nothing.
# FOLKMOOT_CI_NATS_SUITE names another Debian release to take the server from, such as bookworm.

install_nats_server() {
    local suite=${FOLKMOOT_CI_NATS_SUITE:-trixie}
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/nats-$suite"

    if [[ ! -x "$root/nats-server" ]]; then
        local work="$root/apt" mirror
        # shellcheck disable=SC2016  # apt expands this itself
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
        rm -rf "$work" && mkdir -p "$work/lists/partial" || return
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
            >"$work/sources.list"
        local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
            -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)")
        (cd "$work" && "${apt[@]}" update && "${apt[@]}" download nats-server &&
            dpkg -x nats-server_*.deb . && mv usr/sbin/nats-server "$root/") >&2 || return
        rm -rf "$work"
    fi

    export FOLKMOOT_TEST_NATS_SERVER="$root/nats-server"
}

install_nats_server
