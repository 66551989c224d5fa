#!/usr/bin/env bash
# Boots Debian's kernels under QEMU, with software emulation and no network device, and runs
# test/kernels in each. The kernels are downloaded and unpacked, never installed.
# Usage: test-kernels.sh [ARCHITECTURE/VERSION...]
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- amd64/6.1 amd64/6.12 arm64/6.12
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kloak/kernels
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
scripts/need.sh cpio xz-utils

# apt_for runs an APT command on package lists of an architecture, kept apart from the machine's.
apt_for() {
	local state=$cache/apt-$1
	mkdir -p "$state/lists/partial"
	"$2" -qq -o APT::Architecture="$1" -o APT::Architectures="$1" -o APT::Sandbox::User="$(id -un)" \
		-o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$state" "${@:3}"
}

# unpack puts a guest's packages into a directory.
unpack() {
	local architecture=$1 version=$2 into=$3 kernel
	apt_for "$architecture" apt-get update
	kernel=$(apt_for "$architecture" apt-cache pkgnames "linux-image-$version." | grep -- "-cloud-$architecture-unsigned$" | sort -V | tail -n 1) || {
		echo "APT knows no Linux $version for $architecture. Debian 12 has 6.1 and 6.12." >&2
		exit 1
	}
	rm -rf "$into.new"
	mkdir -p "$into.new/root"
	(
		cd "$into.new"
		apt_for "$architecture" apt-get download "$kernel" busybox-static libc6 libssl3 openssl
		dpkg-deb -x linux-image-*.deb kernel
		mv kernel/boot/vmlinuz-* vmlinuz
		find kernel -name 'veth.ko*' -exec xz -dcf {} + >root/veth.ko
		rm -r linux-image-*.deb kernel
		for package in ./*.deb; do dpkg-deb -x "$package" root; done
		rm -rf ./*.deb root/usr/share root/usr/lib/*/gconv
	)
	mv "$into.new" "$into"
}

boot() {
	local architecture=${1%/*} version=${1#*/} tests=Supported
	local guest=$cache/$architecture-$version root=$work/$architecture-$version
	[ "$version" != 6.1 ] || tests=TooOld
	[ -d "$guest" ] || unpack "$architecture" "$version" "$guest"

	cp -a "$guest/root" "$root"
	cp test/kernels/init.sh "$root/init"
	GOARCH=$architecture CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o "$root/bin/kloakctl" ./cli/kloakctl
	GOARCH=$architecture CGO_ENABLED=0 go test -c -trimpath -tags kernels -ldflags '-s -w' -o "$root/bin/kernels.test" ./test/kernels
	(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$root.cpio"

	local qemu=(qemu-system-x86_64 -cpu Westmere) package=qemu-system-x86 console=ttyS0
	if [ "$architecture" = arm64 ]; then
		qemu=(qemu-system-aarch64 -machine virt -cpu cortex-a72) package=qemu-system-arm console=ttyAMA0
	fi
	scripts/need.sh $package
	echo "Linux $version on $architecture"
	timeout 15m "${qemu[@]}" -accel tcg -m 1536 -nic none -display none -monitor none -serial stdio -no-reboot \
		-kernel "$guest/vmlinuz" -initrd "$root.cpio" \
		-append "console=$console quiet loglevel=1 panic=-1 mitigations=off tests=$tests" </dev/null |
		tr -d '\r' | tee "$root.log"
	grep -qx PASS "$root.log" && grep -q -- "^--- PASS: Test$tests" "$root.log"
}

for guest in "$@"; do
	boot "$guest"
done
