#!/bin/sh
# Usage: install-services.sh DIR
# Installs llama.cpp, Python with OpenAI's SDK, and Node into DIR/bin, unless they are on PATH, then Debian's Chromium
# unless there is one, and then the packages of the Node tests.
set -eu
dir=$1 tools=$(dirname "$0")

command -v llama-server >/dev/null || sh "$tools/install-from-conda.sh" "$dir" 'llama.cpp=9222=cpu_*' llama-server

python3 -c 'import openai' 2>/dev/null || sh "$tools/install-from-conda.sh" "$dir" openai python3

# OpenAI's SDK needs Node 22.
if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
	sh "$tools/install-from-conda.sh" "$dir" 'nodejs=22' node npm
	hash -r
fi

if ! command -v "${ROLLCALL_CHROMIUM:-chromium}" >/dev/null; then
	if [ -n "${ROLLCALL_CHROMIUM:-}" ] || [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
		echo "The dashboard's test needs Chromium. Put chromium on PATH, or set ROLLCALL_CHROMIUM to the path of Chromium or Chrome." >&2
		exit 1
	fi
	apt-get update -q
	DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends chromium fonts-liberation
fi

npm --prefix "$tools/../internal/e2e/testdata/node" ci --ignore-scripts --no-audit --no-fund
