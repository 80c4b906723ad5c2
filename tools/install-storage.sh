#!/bin/sh
# Usage: install-storage.sh DIR
# Installs the programs under the log's back ends into DIR/bin, unless they are on PATH.
set -eu
dir=$1 tools=$(dirname "$0")
mkdir -p "$dir/bin"

has_apt_as_root() { [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; }

# Debian keeps PostgreSQL's programs off PATH.
link_debian_postgresql() {
	for initdb in /usr/lib/postgresql/*/bin/initdb; do
		[ -x "$initdb" ] || return 1
		ln -sf "$initdb" "$dir/bin/initdb"
	done
}

if ! command -v initdb >/dev/null && ! link_debian_postgresql; then
	# Root's tests run PostgreSQL as another user, who may be unable to read DIR.
	if has_apt_as_root; then
		apt-get update -q
		DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends postgresql
		link_debian_postgresql
	else
		sh "$tools/install-from-conda.sh" "$dir" postgresql initdb
	fi
fi

# Debian keeps MariaDB's server off a user's PATH.
if ! command -v mariadbd >/dev/null; then
	if [ ! -x /usr/sbin/mariadbd ] && has_apt_as_root; then
		apt-get update -q
		DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends mariadb-server
	fi
	if [ ! -x /usr/sbin/mariadbd ]; then
		echo 'This needs MariaDB. Install it, such as with "apt-get install mariadb-server", or put mariadbd on PATH.' >&2
		exit 1
	fi
	ln -sf /usr/sbin/mariadbd "$dir/bin/mariadbd"
fi

if ! command -v minio >/dev/null; then
	sh "$tools/install-from-conda.sh" "$dir" minio-server minio
fi

if ! command -v trillian_log_server >/dev/null || ! command -v trillian_log_signer >/dev/null; then
	GOBIN=$dir/bin go -C "$tools/trillian" install -tags postgresql,etcd tool
fi
