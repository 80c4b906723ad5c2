#!/bin/sh
# Usage: install-validators.sh DIR
# Installs the programs that check deploy/ into DIR/bin, unless they are on PATH. It starts no service.
set -eu
dir=$1 tools=$(dirname "$0")
mkdir -p "$dir/bin"

command -v shellcheck >/dev/null || sh "$tools/install-from-conda.sh" "$dir" shellcheck=0.11.0 shellcheck
command -v docker-compose >/dev/null || sh "$tools/install-from-conda.sh" "$dir" docker-compose=5.5.1 docker-compose

need_apt() {
	if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
		echo "This needs $1. Install it, and put it on PATH." >&2
		exit 1
	fi
	apt-get update -q
}

# conda-forge's Prometheus lacks promtool. Debian's is only unpacked, since installing it would start a server.
if ! command -v promtool >/dev/null || ! command -v prometheus >/dev/null; then
	need_apt 'Prometheus, with promtool'
	unpacked=$dir/debian-prometheus
	rm -rf "$unpacked"
	mkdir "$unpacked"
	(
		cd "$unpacked"
		apt-get download -q prometheus
		# From Debian 13 on, promtool has a package of its own.
		if apt-cache depends prometheus | grep -q ' promtool$'; then apt-get download -q promtool; fi
		for package in ./*.deb; do dpkg-deb -x "$package" .; done
	)
	ln -sf ../debian-prometheus/usr/bin/prometheus ../debian-prometheus/usr/bin/promtool "$dir/bin/"
fi

if ! command -v systemd-analyze >/dev/null; then
	need_apt systemd-analyze
	DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends systemd
fi
