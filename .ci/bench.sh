# shellcheck shell=bash
# Checks that the benchmark still builds and is tidy, without running it. After install_services:
#
#   source .ci/bench.sh
#
# mypy checks the Python sides against the peers' own types, so the first run installs the peers.

check_bench() {
    local tools=$FOLKMOOT_CI_VENV/bin python
    python=$(bench/install.sh peers) &&
        "$tools/ruff" check --no-cache bench/python &&
        "$tools/ruff" format --no-cache --check bench/python &&
        "$tools/mypy" --strict --cache-dir "$FOLKMOOT_CI_CACHE/mypy-bench" \
            --python-executable "$python" bench/python &&
        cargo fmt --manifest-path bench/Cargo.toml --check &&
        cargo clippy --manifest-path bench/Cargo.toml --locked -- --deny warnings
}

check_bench
