#!/bin/sh
# Usage: install-peers.sh DIR
# Installs Rekor, litewitness and Tessera's example log into DIR/bin, unless they are on PATH, and then Debian's
# ssh-agent unless there is one.
set -eu
dir=$1 tools=$(dirname "$0")

for program in rekor-server litewitness witnessctl posix-oneshot; do
	if ! command -v "$program" >/dev/null; then
		GOBIN=$dir/bin go -C "$tools/peers" install tool
		break
	fi
done

if ! command -v ssh-agent >/dev/null; then
	if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
		echo 'litewitness needs ssh-agent. Install OpenSSH, such as with "apt-get install openssh-client".' >&2
		exit 1
	fi
	apt-get update -q
	DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends openssh-client
fi
