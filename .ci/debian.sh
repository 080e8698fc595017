# shellcheck shell=bash
# Takes programs from a newer Debian release. It needs no root, since apt installs nothing.

# unpack_debian FOLDER SUITE download PACKAGE    the package alone
# unpack_debian FOLDER SUITE install PACKAGE     the package with all that it depends on
unpack_debian() {
    local root=$1 suite=$2 work=$1/apt mirror
    # shellcheck disable=SC2016  # apt expands this itself
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
    rm -rf "$root" && mkdir -p "$work"/{lists,archives}/partial && touch "$work/status" || return
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
        >"$work/sources.list"
    local apt=(apt-get -qq --download-only --no-install-recommends -o Dir::Cache="$work"
        -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status"
        -o APT::Sandbox::User="$(id -un)")
    (cd "$work/archives" && "${apt[@]}" update && "${apt[@]}" "${@:3}" &&
        for package in *.deb; do dpkg -x "$package" "$root" || exit; done) >&2 && rm -rf "$work"
}
