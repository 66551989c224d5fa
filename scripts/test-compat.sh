#!/usr/bin/env bash
# Runs the clients of docs/compatibility.md, after installing and building them. amd64 only.
# Usage: test-compat.sh [go test argument...]
set -euo pipefail
cd "$(dirname "$0")/.."

tools=${XDG_CACHE_HOME:-$HOME/.cache}/kloak/compat-tools
sources=test/compat/testdata
bin=$tools/bin

# once NAME COMMAND... runs a command, unless it is the last that succeeded under that name.
once() {
	local stamp=$tools/$1.done
	shift
	[ "$(cat "$stamp" 2>/dev/null)" != "$*" ] || return 0
	"$@"
	echo "$*" >"$stamp"
}

conda() {
	once "$1" micromamba create -q -y -p "$tools/$1" --override-channels -c conda-forge "${@:2}"
}

if ! command -v micromamba >/dev/null; then
	echo "The compatibility suite takes most of its clients from conda-forge. Install micromamba first." >&2
	exit 1
fi
packages=(curl ethtool gcc git iproute2 libc6-dev libssl-dev nftables php-cli python3 ruby wget)
[ -x /usr/sbin/nginx ] || packages+=(nginx-light)
[ -x /usr/bin/node ] || packages+=(nodejs)
scripts/need.sh "${packages[@]}"

mkdir -p "$bin"
conda main nodejs=26 deno=2.8 xh grpcio python
conda bun bun=1.3
conda openssl1 openssl=1.1.1w curl
conda openssl4 openssl=4.0
conda go1.16 go-nocgo=1.16
conda go1.19 go-nocgo=1.19
conda java17 openjdk=17
conda java25 openjdk=25
conda dotnet dotnet-sdk=10 dotnet-runtime=10
# The arm64 Bun is only analysed.
PATH=$tools/main/bin:$PATH once npm npm install --silent --force --ignore-scripts --prefix "$tools/npm" \
	@oven/bun-linux-x64@1.4.4 @oven/bun-linux-aarch64@1.4.4

CGO_ENABLED=0 go build -o "$bin/go-plain" $sources/client.go
CGO_ENABLED=0 go build -o "$bin/go-stripped" -ldflags '-s -w' $sources/client.go
CGO_ENABLED=0 go build -o "$bin/go-pie" -buildmode pie $sources/client.go
CGO_ENABLED=1 go build -o "$bin/go-cgo" -ldflags -linkmode=external $sources/client.go
CGO_ENABLED=1 go build -o "$bin/go-all" -buildmode pie -ldflags '-s -w -linkmode=external' $sources/client.go
for version in 1.16 1.19; do
	CGO_ENABLED=0 GO111MODULE=off GOENV=off GOFLAGS='' GOROOT=$tools/go$version/go \
		"$tools/go$version/go/bin/go" build -o "$bin/go-$version" -ldflags '-s -w' $sources/client.go
done
gcc -s -o "$bin/c-static" $sources/client.c -l:libssl.a -l:libcrypto.a
"$tools/java17/bin/javac" -d "$bin" $sources/Client.java
DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 \
	DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false DOTNET_CLI_HOME=$tools \
	"$tools/dotnet/lib/dotnet/dotnet" build $sources/dotnet --verbosity quiet --disable-build-servers \
	--source "$bin" --artifacts-path "$tools/dotnet-build" --output "$bin/dotnet"

PATH=$tools/java17/bin:$PATH loader/javaagent/build.sh "$bin/agent.jar"
if ! cmp -s "$bin/agent.jar" loader/javaagent/agent.jar; then
	echo "loader/javaagent/agent.jar is not what its source gives. Replace it with $bin/agent.jar." >&2
	exit 1
fi

export KLOAK_COMPAT_TOOLS=$tools PATH=$PATH:/usr/sbin:/sbin
exec go test -tags compat -count=1 -timeout 20m -exec "$PWD/scripts/as-root.sh" ./test/compat "$@"
