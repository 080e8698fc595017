#!/bin/sh
# Stands in for a coding program: notes how it was started, then runs the script in FAKE_SCRIPT.
printf '%s\n' "$@" >args
env >variables
cat >stdin
eval "${FAKE_SCRIPT:?}"
