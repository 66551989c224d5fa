#!/usr/bin/env bash
# Runs the unit tests and the data-plane tests as root, after installing their clients and servers.
# Usage: test.sh [go test argument...]
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(bubblewrap containernetworking-plugins curl ethtool gcc git iproute2 libc6-dev musl-tools nftables openssl python3 python3-dotenv redis-server redis-tools squid sudo tinyproxy-bin wget)
# Any build of these will do, and Debian's would conflict with some.
[ -x /usr/sbin/nginx ] || packages+=(nginx-light)
[ -x /usr/bin/node ] || packages+=(nodejs)
[ -x /usr/bin/npm ] || packages+=(npm)
command -v javac >/dev/null || packages+=(default-jdk-headless)
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || packages+=(postgresql)
scripts/need.sh "${packages[@]}"

# Debian does not have it.
node_dotenv() {
	tar -xf "$(npm pack --silent "dotenv@$1")"
}
# shellcheck source=scripts/cache.sh
source scripts/cache.sh
KLOAK_NODE_DOTENV=$(cached node_dotenv 16.6.1)/package
export KLOAK_NODE_DOTENV

# Any question for a password comes now, and not from several packages at once.
scripts/as-root.sh true

[ $# -gt 0 ] || set -- ./...
PATH=$PATH:/usr/sbin:/sbin exec go test -timeout 30m -exec "$PWD/scripts/as-root.sh" "$@"
