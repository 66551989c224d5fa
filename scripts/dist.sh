#!/usr/bin/env bash
# Builds a release: archives, Debian packages, the image, the chart and their checksums. The same
# commit, version and Go release give the same bytes, whoever builds them and where.
# Usage: [VERSION=v1.2.3] [ARCHITECTURES="amd64 arm64"] dist.sh [DIRECTORY]
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/../dist}")
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
read -ra architectures <<<"${ARCHITECTURES:-amd64 arm64}"
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}
export SOURCE_DATE_EPOCH LC_ALL=C CGO_ENABLED=0
umask 022

if [[ ! $version =~ ^[0-9A-Za-z][0-9A-Za-z.-]*$ ]]; then
	echo "VERSION '$version' cannot be an image's tag. Use letters, digits, dots and hyphens, as in v1.2.3." >&2
	exit 1
fi
if ! command -v dpkg-deb >/dev/null; then
	echo "The Debian packages need dpkg-deb. Install dpkg." >&2
	exit 1
fi
# Helm wants a semantic version, and dpkg one that starts with a digit.
release=${version#v}
if [[ ! $release =~ ^[0-9]+\.[0-9]+\.[0-9]+(-.+)?$ ]]; then
	release=$(sed -n 's/^version: //p' kube/chart/Chart.yaml)-g$version
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# settle gives a tree the times and modes that no checkout or umask can change.
settle() {
	chmod -R u=rwX,go=rX,a-st "$1"
	find "$1" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
}

# archive packs a directory of $work into a file.
archive() {
	settle "$work/$1"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --format=ustar -cf - "$1" | gzip -n >"$work/out/$2"
}

debian_package() {
	local architecture=$1 programs=$2 root=$work/deb-$1
	install -D -t "$root/usr/bin" "$programs/kloakctl" "$programs/kloakd"
	install -D -m 644 LICENSE "$root/usr/share/doc/kloak/copyright"
	cp -R docs/. "$root/usr/share/doc/kloak/"
	for file in bash-completion/completions/kloakctl zsh/vendor-completions/_kloakctl fish/vendor_completions.d/kloakctl.fish; do
		"$work/kloakctl" completion "${file%%[-/]*}" | install -D -m 644 /dev/stdin "$root/usr/share/$file"
	done
	# To dpkg a tilde, as a hyphen to Helm, starts what comes before the release.
	install -D -m 644 /dev/stdin "$root/DEBIAN/control" <<-EOF
		Package: kloak
		Version: ${release//-/\~}
		Architecture: $architecture
		Maintainer: The Kloak authors
		Installed-Size: $(($(find "$root" -type f -exec cat {} + | wc -c) / 1024))
		Section: admin
		Priority: optional
		Description: let programs use credentials that they never hold
		 A program gets a placeholder, and the kernel swaps it for the real value
		 inside the program's own TLS stream. Needs Linux 6.6 or newer, with BTF.
	EOF
	settle "$root"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/out/kloak_${release}_$architecture.deb" >/dev/null
}

build() {
	go build -trimpath -buildvcs=false -ldflags "-s -w -X getkloak.io/kloak/cli.Version=$version" "$@"
}

build -o "$work/kloakctl" ./cli/kloakctl # for this machine, to print the completion scripts
for architecture in "${architectures[@]}"; do
	name=kloak_${release}_linux_$architecture
	GOOS=linux GOARCH=$architecture build -o "$work/$name/" ./cli/kloakctl ./cli/kloakd
	cp -R LICENSE docs "$work/$name/"
	archive "$name" "$name.tar.gz"
	debian_package "$architecture" "$work/$name"
done

platforms=$(printf 'linux/%s,' "${architectures[@]}")
go run -trimpath ./scripts/image -version "$version" -platform "${platforms%,}" -o "$work/out/kloak_${release}_image.tar" >/dev/null

# `helm package` would stamp each file with the time of day.
cp -R kube/chart "$work/kloak"
sed -i -e "s/^version: .*/version: $release/" -e "s/^appVersion: .*/appVersion: \"$version\"/" "$work/kloak/Chart.yaml"
archive kloak "kloak-$release.tgz"

(cd "$work/out" && sha256sum -- * >"$work/SHA256SUMS")
install -D -m 644 -t "$out" "$work/out/"* "$work/SHA256SUMS"
cat "$out/SHA256SUMS"
