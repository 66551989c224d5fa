#!/usr/bin/env bash
# Runs the benchmark as root, prints its tables and writes bin/bench.json.
# Usage: bench.sh [-quick] [part...]
#        bench.sh -publish    also puts the figures and the chart into docs/performance.md
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$*" = -publish ]; then
	scripts/bench.sh
	exec go run ./test/bench/publish bin/bench.json docs/performance.md
fi

packages=(gcc git haproxy iproute2 libc6-dev libssl-dev)
# Any build of nginx will do, and Debian's would conflict with some.
[ -x /usr/sbin/nginx ] || packages+=(nginx-light)
scripts/need.sh "${packages[@]}"

# kloakctl_release COMMIT builds that commit's kloakctl.
kloakctl_release() {
	mkdir source
	git -C "$repository" archive "$1" | tar -x -C source
	go build -C source -trimpath -ldflags='-s -w' -o ../kloakctl ./cli/kloakctl
	rm -r source
}
# shellcheck source=scripts/cache.sh
source scripts/cache.sh
repository=$PWD

tools=bin/bench
export CGO_ENABLED=0 PATH=$PATH:/usr/sbin:/sbin
go build -tags bench -o $tools/go ./test/bench/client
go build -tags bench -o $tools/server ./test/bench/server
go build -trimpath -ldflags='-s -w' -o $tools/kloakctl ./cli/kloakctl
cp "$(cached kloakctl_release 5c32344)/kloakctl" $tools/kloakctl-release
go test -tags bench -c -o $tools/bench.test ./test/bench
gcc -O2 -Wall -o $tools/openssl test/bench/testdata/client.c -lssl -lcrypto

scripts/as-root.sh $tools/bench.test -test.timeout 20m -tools $tools -o bin/bench.json "$@"
