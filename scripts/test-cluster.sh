#!/usr/bin/env bash
# Runs the cluster suite. Arguments replace the default package list and go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 coredns=1.8.4 kubernetes-helm=4.2.0)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/kloak/cluster-tools
[ $# -gt 0 ] || set -- ./test/cluster/...

if [ "$(cat "$tools/installed" 2>/dev/null)" != "${packages[*]}" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "The cluster suite takes etcd, Kubernetes, CoreDNS and Helm from conda-forge. Install micromamba first." >&2
		exit 1
	fi
	micromamba create -q -y -p "$tools" --override-channels -c conda-forge "${packages[@]}"
	echo "${packages[*]}" >"$tools/installed"
fi
scripts/need.sh curl nftables
command -v jlink >/dev/null || scripts/need.sh default-jdk-headless

scripts/promtool.sh "$tools/bin"

# The suite has no network, so whatever it builds must be here already.
go mod download
export PATH=$tools/bin:$PATH:/usr/sbin
exec go test -tags cluster -count=1 -p 1 -timeout 20m -exec "$PWD/scripts/as-root.sh" "$@"
