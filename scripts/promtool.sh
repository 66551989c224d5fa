#!/usr/bin/env bash
# Puts Debian's promtool into a directory. Installing its package would also enable a server.
set -euo pipefail

directory=$(realpath "$1")
[ ! -x "$directory/promtool" ] || exit 0
"$(dirname "$0")/as-root.sh" apt-get -qq -o DPkg::Lock::Timeout=300 update

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# Newer releases have it in a package of its own.
package=prometheus
if apt-cache show promtool 2>/dev/null | grep '^Package: promtool$' >/dev/null; then
	package=promtool
fi
apt-get -qq download "$package"
dpkg -x ./*.deb files
install files/usr/bin/promtool "$directory"
