# shellcheck shell=bash
# Installs MLflow, whose server is the real OTLP receiver of the tests, and exports
# FOLKMOOT_TEST_MLFLOW: the Python that has it. The test starts and stops the server.
#
#   source .ci/otel.sh
#
# Needs Python 3.10 or later. It installs only when the version below has changed.

install_otlp_receiver() {
    local package=mlflow==3.18.0
    local root="${XDG_CACHE_HOME:-$HOME/.cache}/folkmoot-ci/mlflow"

    if [[ "$(cat "$root/installed" 2>/dev/null)" != "$package" ]]; then
        python3 -m venv --clear "$root" || return
        "$root/bin/pip" install --quiet --disable-pip-version-check --no-compile "$package" >&2 || return
        echo "$package" >"$root/installed"
    fi

    export FOLKMOOT_TEST_MLFLOW="$root/bin/python"
}

install_otlp_receiver
