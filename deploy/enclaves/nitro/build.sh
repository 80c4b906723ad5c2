#!/bin/sh
# Usage: build.sh FOLDER-WITH-THE-GUARD IMAGE.eif
# Prints the Nitro CLI's version and PCR0 to PCR2. Publish them with the release.
set -eu
if [ $# != 2 ] || [ ! -x "$1/rollcall-guard" ]; then
	echo 'Usage: build.sh bin guard.eif, after "make build" has written bin/rollcall-guard' >&2
	exit 2
fi

docker build --file "$(dirname "$0")/Dockerfile" --tag rollcall-guard-nitro:latest "$1"
nitro-cli --version
nitro-cli build-enclave --docker-uri rollcall-guard-nitro:latest --output-file "$2"
