package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// These tests follow docs/keys.md step by step.

func (p *parties) changeProviderKey(old *rollout) *rollout {
	p.keygen("provider", "provider-2")
	p.serve.providers = []string{"provider-1", "provider-2"}
	p.restartLog()
	p.trust.providers = append(p.trust.providers, trusted{name: "provider-2", from: p.size()})
	p.changePolicy()
	g := p.deploy("first", "provider-2", "enrolment-1")
	p.use(old, g)
	old.stop()
	return g
}

func (p *parties) addVerifierKey() {
	p.keygen("verifier", "verifier-2")
	p.serve.verifiers = []string{"verifier-1", "verifier-2"}
	p.restartLog()
	p.trust.verifiers, p.trust.key = append(p.trust.verifiers, trusted{name: "verifier-2", from: p.size()}), "verifier-2"
}

func (p *parties) revoke(policyFile, key string, flags ...string) result {
	return rollcall(p.t, append([]string{"revoke", "--yes", "--policy", policyFile, "--key", p.key(key)}, flags...)...)
}

func TestKeysOfProvidersAndVerifiers(t *testing.T) {
	p := startParties(t)
	firstPolicy := p.policyFile

	t.Log("the provider's key")
	old := p.deploy("first", "provider-1", "enrolment-1")
	g := p.changeProviderKey(old)
	p.trust.providers[0].until = p.size()
	p.changePolicy()
	// A log that still admits the retired key gains its holder nothing.
	late := p.deploy("first", "provider-1", "enrolment-1")
	x := late.ask(t, "Hello", false)
	if err := checkProof(p.policy, p.prove(t, x), x); err == nil || !strings.Contains(err.Error(), "does not trust") {
		t.Errorf("a proof under the retired key gives %v", err)
	}
	late.stop()
	p.serve.providers = []string{"provider-2"}
	p.restartLog()
	_, declared := p.declare("first", "provider-1", "enrolment-1")
	declared.exits(1).complains("not a provider")
	old.refused(t, "no longer a provider")
	p.wantPastIntact()

	t.Log("the enrolment key")
	p.keygen("enrolment", "enrolment-2")
	old, g = g, p.deploy("first", "provider-2", "enrolment-2")
	p.use(old, g)
	old.stop()
	p.serve.retired = []string{"enrolment-1"}
	p.restartLog()
	old.refused(t, "is retired")
	p.revoke(p.policyFile, "verifier-1", "--declaration", old.declaration).exits(0)
	p.wantPastIntact()

	t.Log("the verifier's key")
	p.addVerifierKey()
	p.changePolicy()
	p.trust.verifiers[0].until = p.size()
	p.changePolicy()
	ignored := func() any {
		return decode[object](audit(t, p.policyFile, "--json"))["entries"].(object)["ignored"]
	}
	before := ignored().(float64)
	rollcall(t, "nonce", "--policy", firstPolicy, "--key", p.key("verifier-1")).exits(0)
	p.revoke(firstPolicy, "verifier-1", "--release", "built", "--from", "0").exits(0)
	if after := ignored(); after != before+2 {
		t.Errorf("the audit ignored %v entries, and %v with the retired key's nonce and ruling", before, after)
	}
	p.serve.verifiers = []string{"verifier-2"}
	p.restartLog()
	rollcall(t, "nonce", "--policy", firstPolicy, "--key", p.key("verifier-1")).exits(1).complains("not a verifier")
	p.use(g)
	g.stop()
	p.wantPastIntact()
	p.wantEnd(0, "complete")
}

// A logChange takes the log to another log policy, by way of one that meets both.
type logChange struct {
	name                 string
	logKey, bothKeys     string
	need, bothNeed       int
	witnesses, bothLists string
	leaving              string
}

func (p *parties) changeLog(c logChange, old *rollout) *rollout {
	p.t.Log(c.name)
	p.writeLogPolicy(c.name, c.logKey, c.need, c.witnesses)
	p.writeLogPolicy(c.name+"-both", c.bothKeys, c.bothNeed, c.bothLists)
	p.trust.logs = append(p.trust.logs, trusted{name: c.name, from: p.size()})
	p.changePolicy()

	p.serve.keys, p.serve.logPolicy = strings.Fields(c.bothKeys), c.name+"-both"
	p.restartLog()
	g := p.deploy(c.name, "provider-1", "enrolment-1")
	p.use(old, g)
	old.stop()

	p.serve.keys, p.serve.logPolicy = []string{c.logKey}, c.name
	p.restartLog()
	if c.leaving != "" {
		p.witnesses[c.leaving].halt()
	}
	p.trust.logs[len(p.trust.logs)-2].until = p.size()
	p.changePolicy()
	p.use(g)
	p.wantPastIntact()
	return g
}

func TestKeysOfWitnesses(t *testing.T) {
	p := startParties(t)
	g := p.deploy("first", "provider-1", "enrolment-1")
	p.runWitnesses("log-1", "d e")
	g = p.changeLog(logChange{"add", "log-1", "log-1", 3, 3, "a b c d", "a b c d", ""}, g)
	g = p.changeLog(logChange{"replace", "log-1", "log-1", 3, 4, "a b d e", "a b c d e", "c"}, g)
	g = p.changeLog(logChange{"retire", "log-1", "log-1", 2, 3, "b d e", "a b d e", "a"}, g)
	g.stop()
	p.wantWitnesses("b d e", "a c")
	if _, page := fetchPage(t, strings.Split(p.monitorURL, "logs/")[0]+"metrics"); strings.Count(string(page), "_witness_cosigning{") != 3 {
		t.Errorf("the metrics do not ask for three witnesses:\n%s", page)
	}
	p.wantEnd(0, "complete")
}

// stolen returns a key in the form that signs anything.
func (p *parties) stolen(name string) testkit.Key {
	k := testkit.Must(keyfile.Load(p.key(name)))
	return testkit.Key{Name: k.Name, Private: k.Private, VerifierKey: k.VerifierKey, WitnessKey: k.WitnessKey}
}

// fork copies the first entries of the log, and signs with its first key and two of its first witnesses.
func (p *parties) fork(size uint64) *testkit.Log {
	l := testkit.NewLog(1)
	l.Key, l.Witnesses, l.Now = p.stolen("log-1"), []testkit.Key{p.stolen("a"), p.stolen("b")}, time.Now()
	for _, e := range p.entries(p.t)[:size] {
		l.Append(e.Leaf)
	}
	l.Append([]byte("another history"))
	return l
}

func TestKeysOfTheLog(t *testing.T) {
	p := startParties(t)
	g := p.deploy("first", "provider-1", "enrolment-1")
	p.keygen("log", "log-2")
	p.runWitnesses("log-1 log-2", "a b c")
	p.writeLogPolicy("early", "log-1 log-2", 2, "a b c")
	p.serve.keys, p.serve.logPolicy = []string{"log-1", "log-2"}, "early"
	p.restartLog()

	t.Log("the witnesses drop a stolen key before anyone else has")
	p.runWitnesses("log-2", "a b c")
	p.use(g)
	request := fmt.Sprintf("old 0\n\n%s", p.stolen("log-1").SignCheckpoint(entry.Head{Size: 1 << 20}))
	resp, err := httpClient.Post("http://"+p.witnesses["a"].addresses[0]+"/add-checkpoint", "text/plain", strings.NewReader(request))
	check(t, err)
	if resp.Body.Close(); resp.StatusCode != http.StatusForbidden {
		t.Errorf("a witness answers the old key with %s", resp.Status)
	}
	p.changeLog(logChange{"key", "log-2", "log-1 log-2", 2, 2, "a b c", "a b c", ""}, g).stop()
	p.wantEnd(0, "complete")

	t.Log("the retired key, with a quorum, signs another history")
	first, until := p.proofs[0], p.trust.logs[0].until
	f := first.files(t)
	forge := func(size uint64) {
		l, proof := p.fork(size), *first.proof
		signed := l.Checkpoint()
		for _, in := range []**entry.Inclusion{&proof.Batch, &proof.Enrolment, &proof.Declaration} {
			*in = l.Inclusion((*in).Index, size+1, signed)
		}
		f.proof = save(t, "proof.json", testkit.Must(proof.Marshal()))
	}
	forge(until)
	f.verify(t, p.policyFile).exits(1).complains("checkpoint")
	forge(until - 1)
	f.verify(t, p.policyFile).exits(0)
	f.verify(t, p.policyFile, "--log", p.Log).exits(1).complains("split-view")

	t.Log("a policy without the old file condemns the past")
	p.trust.logs = []trusted{{name: "key"}}
	p.changePolicy()
	wantAudit(audit(t, p.policyFile, "--json"), 1, "violated unapproved unapproved")
}

func TestKeysOfAWitnessRetiredTooEarly(t *testing.T) {
	p := startParties(t)
	g := p.deploy("first", "provider-1", "enrolment-1")
	p.runWitnesses("log-1", "d")
	p.writeLogPolicy("next", "log-1", 2, "a d")
	p.writeLogPolicy("both", "log-1", 3, "a b d")
	p.trust.logs = append(p.trust.logs, trusted{name: "next", from: p.size() - 1})
	p.changePolicy()
	p.serve.logPolicy = "next"
	p.restartLog()

	eventually(t, "the guard's window is full", func() bool {
		_, err := g.send("Hello", false)
		if err == nil {
			p.records++
		}
		return errors.Is(err, errNoRoom)
	})
	wantAudit(p.auditPast(t, time.Now().Add(2*time.Second)), 1, "unaccounted lost")

	p.serve.logPolicy = "both"
	p.restartLog()
	p.wantWitnesses("a b d", "")
	g.stop()
	p.wantPastIntact()
	p.wantEnd(0, "complete")
}

// forgeEnrolment logs one without evidence, which needs nothing but the enrolment key.
func (p *parties) forgeEnrolment(g *rollout, key string) error {
	var declaration entry.Hash
	check(p.t, declaration.UnmarshalText([]byte(g.declaration)))
	body := &entry.Enrolment{Declaration: declaration, Checkpoint: p.checkpoint(p.t.Context()), Platform: "simulated"}
	e := testkit.Must(entry.Sign(rotatingOrigin, body, testkit.Must(keyfile.Generate("thief")).Private, p.stolen(key).Private))
	conn := testkit.Must(dial.Ingest(p.Ingest))
	defer conn.Close()
	_, err := client.New(conn).Submit(bounded(p.t), e.Leaf)
	return err
}

func TestKeysStolen(t *testing.T) {
	p := startParties(t)
	g := p.deploy("first", "provider-1", "enrolment-1")

	t.Log("the provider's key")
	p.keygen("enrolment", "thief")
	theirs, declared := p.declare("first", "provider-1", "thief")
	declared.exits(0)
	check(t, p.forgeEnrolment(theirs, "thief"))
	p.wantIncident()
	p.trust.providers[0].until = theirs.index
	g = p.changeProviderKey(g)
	p.serve.providers = []string{"provider-2"}
	p.restartLog()
	theirs.refused(t, "no longer a provider")
	p.wantPastIntact()

	t.Log("the verifier's key")
	theft := p.size()
	p.revoke(p.policyFile, "verifier-1", "--declaration", g.declaration, "--from", "0").exits(0)
	eventually(t, "the monitor believes the false ruling", func() bool { return len(p.status().Incidents) == 2 })
	p.addVerifierKey()
	p.trust.verifiers[0].until = theft
	p.changePolicy()
	p.use(g)
	p.wantPastIntact()

	t.Log("the enrolment key")
	check(t, p.forgeEnrolment(g, "enrolment-1"))
	p.serve.retired = []string{"enrolment-1"}
	p.restartLog()
	p.use(g)
	g.refused(t, "is retired")
	g.stop()
	// Nothing tells the thief's enrolment from the provider's, so that finding stays.
	p.wantEnd(1, "violated unapproved", "unapproved open", "unapproved resolved", "unapproved resolved")
}
