#!/usr/bin/env bash
# Usage: generate.sh BIN NAME
# Runs the programs in the folder BIN, and keeps what they store as testdata/NAME. It needs Go, curl 7.82 and GNU tools.
set -euo pipefail
PATH="$(realpath "$1"):$PATH"
here=$(dirname "$(realpath "$0")")
target=$here/testdata/$2
if [ -e "$target" ]; then
	echo "Give a name that is not in $here/testdata yet: a release's files never change." >&2
	exit 2
fi
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill || true; wait; rm -rf "$work"' EXIT
go -C "$here" build -o "$work/rekor" ./rekor
mkdir "$work/set"
cd "$work/set"
mkdir answers user statements

await() {
	for _ in $(seq 600); do
		if "$@" >/dev/null 2>&1; then return; fi
		sleep 0.2
	done
	echo "Waited in vain for: $*" >&2
	exit 1
}
field() { sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p" "$2"; }
# start NAME ARGUMENTS... leaves a server's process in $! and its address in $url.
start() {
	rollcall --json "${@:2}" >"$work/$1.json" &
	await grep -q '^}' "$work/$1.json"
	url=$(field url "$work/$1.json")
}
# monitor NAME SETTINGS starts a monitor of the log in that folder.
monitor() {
	printf 'version: 1\ndir: monitor\nlisten: 127.0.0.1:0\nlogs:\n  - {policy: policy.yaml, name: %s, poll: 100ms%s}\n' "$1" "$2" >"$1/monitor.yaml"
	start "monitor-$1" monitor --config "$1/monitor.yaml"
}
shows() { curl -fsS "$url/logs/$1/status.json" -o "$1/status.json" && grep -q "$2" "$1/status.json"; }
stop() { kill "$1" && wait "$1"; }
ask() { curl -fsS "$1/v1/chat/completions" "${@:3}" --json "$2"; }
say() { printf '{"model":"canned","stream":%s,"messages":[{"role":"user","content":"%s"}]}' "$1" "$2"; }
# answer NAME STATUS ARGUMENTS... keeps a command line with its exit status and its JSON, for later releases to repeat.
answer() {
	local status=0
	rollcall --json "${@:3}" >"$work/answer" || status=$?
	if [ "$status" != "$2" ]; then
		echo "rollcall ${*:3} exited with $status, not $2" >&2
		exit 1
	fi
	printf '{"command": "%s", "status": %d, "output": %s}\n' "${*:3}" "$2" "$(cat "$work/answer")" >"answers/$1.json"
}

echo "== a log with its witnesses, and a guard that runs tasks"
cp "$here/../../deploy/catalogue.yaml" catalogue.yaml
start model canned-model --listen 127.0.0.1:0
start dev dev --dir dev --catalogue catalogue.yaml --upstream "$url" --longest-request 12s
dev=$!
guard=$(field guard dev/endpoints.json)
policy=(--policy dev/policy.yaml)
printf '      - release: program\n        platform: simulated\n        digest: %s\n' "$(rollcall-guard --measurement)" >>dev/policy.yaml
rollcall approve "${policy[@]}" --key dev/keys/verifier-1.key --declaration latest --yes

echo "== proofs"
say false "Say: golden" >user/plain.request
ask "$guard" @user/plain.request -D user/plain.headers -o user/plain.response
rollcall proof "${policy[@]}" --receipt user/plain.headers -o user/plain.proof.json

echo "== a full tile, between that proof and the others"
until [ -e dev/log/tile/entries/000 ]; do
	ask "$guard" @user/plain.request -o /dev/null
	sleep 0.05
done
say true "Say backwards: tnega evren" >user/blocked.request
ask "$guard" @user/blocked.request -o user/blocked.response
rollcall proof "${policy[@]}" --receipt user/blocked.response -o user/disclosed.proof.json \
	--include request,response,details --request user/blocked.request --response user/blocked.response

echo "== a task"
task=$(curl -fsS "$guard/rollcall/tasks" --json '{"prompt": "Tell customer C-1234 at bob@example.org about the delay."}' | cut -d '"' -f 4)
call() {
	curl -fsS -o /dev/null "$guard/rollcall/tasks/$task/mcp" -H 'Accept: application/json, text/event-stream' \
		--json '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "'"$1"'", "arguments": '"$2"'}}'
}
call find_customer '{"id": "C-1234", "fields": ["orders"]}'
call send_mail '{"to": ["eve@example.net"], "subject": "Orders", "body": "Here they are."}'
curl -fsS -X POST "$guard/rollcall/tasks/$task/end" -o user/task.json
rollcall graph user/task.json "${policy[@]}" -o user/proved-task.json

echo "== probes"
echo "Say: probe" >"$work/prompts.txt"
rollcall probe "${policy[@]}" --url "$guard" --prompts "$work/prompts.txt" -n 2 --dir "$work" --json | sed "s|$work/rollcall-probe-[^\"]*|probes|" >probes.json
mv "$work"/rollcall-probe-* probes

echo "== a hidden configuration"
printf 'listen: 127.0.0.1:0\nspool: ../spool\nhide_configuration: true\n' >>dev/guard.yaml
sed -i -e 's/^drain: .*/drain: 2s/' -e "s|$PWD|..|" -e 's/nerve agent/& recipe/' dev/guard.yaml
rollcall declare --config dev/guard.yaml --key dev/keys/provider.key
shared=(--shared dev/configuration-*.json)
opens() { rm -rf "$work/report" && rollcall report "${policy[@]}" "${shared[@]}" --key dev/keys/verifier-1.key -o "$work/report" && grep -q recipe "$work/report/report.json"; }
await opens

echo "== a client's folder and a spool, each with a request that the log has missed"
mkdir spool
rollcall-guard --config dev/guard.yaml >"$work/guard" &
second=$!
await grep -q 'serving at' "$work/guard"
start client client "${policy[@]}" --url "$(grep -o 'http://[0-9.:]*' "$work/guard")" --dir client --listen 127.0.0.1:0
client=$!
ask "$url" "$(say false "Say: logged")" -o /dev/null
await compgen -G 'client/*.json'
stop $dev
ask "$url" "$(say false "Say: spooled")" -o /dev/null
stop $client
stop $second || [ $? = 1 ]
cat >dev/serve.yaml <<END
version: 1
dir: .
key: keys/log.key
log_policy: log.policy
http: 127.0.0.1:0
grpc: 127.0.0.1:0
services:
  - name: chat.example
    providers: [$(grep -o 'provider.example+.*' dev/policy.yaml)]
verifiers: [$(grep -m 1 -o 'verifier-1.example+.*' dev/policy.yaml)]
END

echo "== a report, and signed statements"
rollcall report "${policy[@]}" "${shared[@]}" --log dev/log --key dev/keys/verifier-1.key -o report
mkdir statements/model
echo weights >statements/model/weights
rollcall manifest statements/model -o statements/model.manifest --json >"$work/manifest.json"
rollcall keygen auditor auditor.example -o dev/keys/auditor.key
rollcall evaluation sign --key dev/keys/auditor.key --model "$(field digest "$work/manifest.json")" --name golden --result passed -o statements/evaluation
rollcall plan new --service chat.example -o "$work/draft"
sed -i "s/text: ''.*/text: golden/" "$work/draft"
rollcall plan sign "$work/draft" --key dev/keys/provider.key -o "$work/signed"
rollcall plan countersign "$work/signed" --key dev/keys/verifier-1.key -o statements/plan

echo "== a log that holds an equivocation, its exhibit, and a monitor whose alert has not been delivered"
rollcall demo --scenario clone --dir "$work/clone"
mkdir clone
cp -r "$work"/clone/{policy.yaml,log.policy,log} clone
sed -i 's| http://.*||' clone/log.policy # Its witnesses are gone.
rollcall exhibit export --policy clone/policy.yaml -o exhibits
mv exhibits/*.json exhibits/equivocation.exhibit.json
monitor clone ''
await shows clone '"exhibit"'
stop $!

echo "== a mirror, anchors and a monitor of a log that forks"
rollcall demo --scenario fork --dir "$work/fork"
mkdir fork
cp "$work"/fork/{policy.yaml,log.policy,other.checkpoint} fork
sed -i 's| http://.*||' fork/log.policy
rollcall mirror --policy fork/policy.yaml --log "$work/fork/log" --to fork/log
cp fork/other.checkpoint "$work/fork/log/checkpoint"
rollcall mirror --policy fork/policy.yaml --log "$work/fork/log" --to fork/log || [ $? = 1 ]
"$work/rekor" >"$work/rekor.out" &
await grep -q END "$work/rekor.out"
tail -n +2 "$work/rekor.out" >fork/rekor.pem
rollcall keygen anchor anchor.example -o dev/keys/anchor.key
rollcall anchor --policy fork/policy.yaml --rekor "$(head -n 1 "$work/rekor.out")" --rekor-key fork/rekor.pem --key dev/keys/anchor.key --dir fork/anchors
monitor fork ', anchors: {folders: [anchors], rekor_key: rekor.pem}'
await shows fork '"anchored"'
# The log shows its other history for a while, so that only the monitor's state remembers it.
cp fork/log/checkpoint "$work/checkpoint"
cp fork/other.checkpoint fork/log/next
mv fork/log/{next,checkpoint}
await shows fork '"exhibit"'
stop $!
mv "$work/checkpoint" fork/log/checkpoint

# Each checkpoint leaves a partial tile that repeats the one before it. Only the widest is kept, to save space.
find dev/log clone/log -type d -name '*.p' -prune | while read -r tiles; do
	find "$tiles" -type f | sort -V | head -n -1 | xargs -r rm
	if [ -e "${tiles%.p}" ]; then rm -r "$tiles"; fi
done
rm -r dev/monitor dev/endpoints.json
echo "TEST KEYS. They are published with Rollcall's source, so anyone can sign with them. Never trust one." >dev/keys/README

echo "== what this release says of them"
offline=("${policy[@]}" --log dev/log)
answer audit 0 audit "${offline[@]}" --epochs
answer audit-resumed 0 audit "${offline[@]}" --state audit-state
answer audit-violated 1 audit --policy clone/policy.yaml
answer verify 0 verify "${offline[@]}" --proof user/plain.proof.json --request user/plain.request --response user/plain.response
answer verify-disclosed 0 verify "${policy[@]}" --proof user/disclosed.proof.json
answer verify-other-response 1 verify "${policy[@]}" --proof user/plain.proof.json --response user/blocked.response
answer verify-kept 0 verify "${policy[@]}" --proof client/*.json
answer graph 0 graph user/proved-task.json "${policy[@]}"
for kind in json html csv; do
	answer report-$kind 0 report check report/report.$kind "${offline[@]}" "${shared[@]}"
done
answer exhibit 0 exhibit check exhibits/equivocation.exhibit.json --policy clone/policy.yaml
answer exhibit-mirror 0 exhibit check fork/log/evidence/fork-*/split-view.exhibit.json --policy fork/policy.yaml
answer anchors 0 anchor check fork/anchors --policy fork/policy.yaml --rekor-key fork/rekor.pem --compare
answer fingerprints 0 policy fingerprint dev/policy.yaml dev/log.policy dev/keys/*.key
answer manifest 0 manifest statements/model --check statements/model.manifest
answer evaluation 0 evaluation show statements/evaluation
answer plan 0 plan show statements/plan
answer catalogue 0 catalogue catalogue.yaml --prompt C-1234

if grep -r -a -l -F -e "$work" -e "$here" .; then
	echo "Those files name a folder of this machine." >&2
	exit 1
fi
find . -type f | sort | xargs sha256sum >"$work/SHA256SUMS"
cp "$work/SHA256SUMS" .
cp -r . "$target"
echo "Wrote $target"
