#!/bin/sh
# Usage: install-linters.sh DIR
# Installs golangci-lint and buf into DIR/bin, unless they are on PATH.
set -eu
dir=$1

need() {
	name=$1 version=$2 package=$3
	if command -v "$name" >/dev/null; then
		return
	fi
	if command -v micromamba >/dev/null; then
		sh "$(dirname "$0")/install-from-conda.sh" "$dir" "$name=$version" "$name"
	else
		GOBIN=$dir/bin go install "$package@v$version"
	fi
}

need golangci-lint 2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint
need buf 1.66.0 github.com/bufbuild/buf/cmd/buf
