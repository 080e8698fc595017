# shellcheck shell=bash
# Unpacks Debian's nats-server, and exports FOLKMOOT_TEST_NATS_SERVER: the program's path. The tests
# start and stop their servers.
#
#   source .ci/nats.sh
#
# Needs Debian 12 or later, and no root.
# FOLKMOOT_CI_NATS_SUITE names another Debian release to take the server from, such as bookworm.

install_nats_server() {
    local suite=${FOLKMOOT_CI_NATS_SUITE:-trixie}
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/nats-$suite"
    local server=$root/usr/sbin/nats-server

    source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"
    [[ -x $server ]] || unpack_debian "$root" "$suite" download nats-server || return
    export FOLKMOOT_TEST_NATS_SERVER=$server
}

install_nats_server
