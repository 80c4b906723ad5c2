#!/bin/sh
# Run in the folder that holds the stack's volumes. Makes each party's key once, in that party's volume,
# and at every start writes the configurations from templates/.
set -eu
umask 077
templates=$(dirname "$0")/templates
parties='log witness-1 witness-2 witness-3 guard monitor'

fail() {
	printf 'first-start: %s\n' "$1" >&2
	exit 2
}

# A log.policy is written only once every key exists.
started=
for party in $parties provider; do
	[ -d "$party" ] || fail "there is no folder $party in $PWD; mount its volume there"
	[ ! -e "$party/log.policy" ] || started=yes
done

# key FOLDER ROLE NAME prints the public key.
key() {
	file=$1/$2
	if [ ! -e "$file.key" ] || [ ! -s "$file.pub" ]; then
		[ -z "$started" ] || fail "$file.key or $file.pub is gone, and the other parties rely on it; put it back, or delete the whole stack with \"docker compose down --volumes\""
		# The key gets its name last, so that a run that is cut off leaves no key without its public half.
		rm -f "$file.new"
		rollcall keygen "$2" "$3" -o "$file.new" >"$file.pub" || exit
		mv "$file.new" "$file.key"
	fi
	cat "$file.pub"
}

log=$(key log log stack.example/log)
witness_1=$(key witness-1 witness witness-1.example)
witness_2=$(key witness-2 witness witness-2.example)
witness_3=$(key witness-3 witness witness-3.example)
provider=$(key provider provider provider.example)
verifier=$(key monitor verifier verifier.example)
key guard enrolment enrolment.example >/dev/null

# Earlier builds stay approved, or an upgrade would condemn their instances.
digest=$(rollcall-guard --measurement)
grep -qs "$digest" monitor/measurements || echo "$digest" >>monitor/measurements
measurements=$(sed 's/.*/{release: stack, platform: simulated, digest: "&"},/' monitor/measurements | tr -d '\n')

# render TEMPLATE FOLDER
render() {
	sed -e "s|@LOG@|$log|" -e "s|@PROVIDER@|$provider|" -e "s|@VERIFIER@|$verifier|" -e "s|@MEASUREMENTS@|$measurements|" \
		-e "s|@WITNESS_1@|$witness_1|" -e "s|@WITNESS_2@|$witness_2|" -e "s|@WITNESS_3@|$witness_3|" "$templates/$1" >"$2/$1.new"
	mv "$2/$1.new" "$2/$1"
}

# The keys must be on disk before anything that names them is.
sync ./*/*.key ./*/*.pub ./*/
for party in $parties; do
	render log.policy "$party"
done
render serve.yaml log
render guard.yaml guard
render monitor.yaml monitor
render policy.yaml monitor
echo "The log's key is $log. Evidence is SIMULATED."
