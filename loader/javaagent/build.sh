#!/usr/bin/env bash
# Builds the agent's jar, the same each time with JDK 17. It is committed, so that building Kloak
# needs only Go; scripts/test-compat.sh checks that it is current.
# Usage: build.sh [OUTPUT]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
output=$(realpath "${1:-$here/agent.jar}")
classes=$(mktemp -d)
trap 'rm -r "$classes"' EXIT

javac --release 11 -Werror -Xlint:all -d "$classes" "$here"/*.java
cd "$classes"
mkdir META-INF
printf 'Manifest-Version: 1.0\nPremain-Class: io.getkloak.Agent\n' >META-INF/MANIFEST.MF
export LC_ALL=C
jar --create --no-manifest --no-compress --date 2000-01-01T00:00:00Z --file "$output" META-INF/MANIFEST.MF io/getkloak/*.class
