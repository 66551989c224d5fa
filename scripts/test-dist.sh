#!/usr/bin/env bash
# Builds a release for this machine's architecture, and tries it and `make install` outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/need.sh curl git iproute2 make
# The tests have no network, so whatever they build must be here already.
go mod download
PATH=$PATH:/usr/sbin:/sbin exec go test -tags dist -count=1 -timeout 20m -run '^TestRelease' -exec "$PWD/scripts/as-root.sh" "$@" ./test/cli
