#!/usr/bin/env bash
# Runs a command as root, through sudo if need be, with the caller's PATH and Go caches.
set -euo pipefail

[ "$(id -u)" != 0 ] || exec "$@"
if ! command -v sudo >/dev/null; then
	echo "$1 needs root, and sudo is not installed. Run this as root." >&2
	exit 1
fi
exec sudo --preserve-env env "PATH=$PATH:/usr/sbin:/sbin" "$@"
