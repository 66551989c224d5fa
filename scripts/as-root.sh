#!/usr/bin/env bash
# Runs a command as root, through sudo if need be, with the caller's PATH and Go modules.
set -euo pipefail

[ "$(id -u)" != 0 ] || exec "$@"
if ! command -v sudo >/dev/null; then
	echo "$1 needs root, and sudo is not installed. Run this as root." >&2
	exit 1
fi
if command -v go >/dev/null; then
	GOMODCACHE=$(go env GOMODCACHE)
	export GOMODCACHE
fi
# By name, since sudo-rs cannot keep them all. HOME and GOCACHE stay root's, or the caller's caches
# would fill with files that the caller cannot remove.
kept=TERM
for name in $(compgen -e); do
	case $name in
	GOMODCACHE | GOFLAGS | GOTOOLCHAIN | GODEBUG | GOMAXPROCS | CGO_ENABLED | KLOAK_* | http_proxy | https_proxy | no_proxy) kept+=,$name ;;
	esac
done
exec sudo --preserve-env="$kept" env "PATH=$PATH:/usr/sbin:/sbin" "$@"
