package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// pastGrace is how long the rig's log must run for a receipt to be overdue.
const pastGrace = 16 * time.Second

func TestHonestProviderIsCovered(t *testing.T) {
	r := newRig(t)
	r.send(everyForm)
	r.run(10 * time.Second)
	if s := r.expect("samples=20 pending=20"); s.Bound != 1 {
		t.Errorf("receipts that are not in the log give the bound %v", s.Bound)
	}
	r.flush()
	if s := r.expect("samples=20 covered=20"); s.Bound != anytimeBound(0, everyForm) || !s.Simulated || len(r.list(openDir)) > 0 {
		t.Errorf("got %+v, and the open files %q", s, r.list(openDir))
	}
	forms := map[string]bool{}
	for _, a := range r.replies {
		forms[fmt.Sprint(a.api.Name, a.stream)] = true
	}
	if len(forms) != 6 {
		t.Errorf("only these were asked: %v", forms)
	}
	for _, path := range r.logReads {
		if strings.HasPrefix(path, "/proof/") && strings.Count(path, "/") > 2 {
			t.Errorf("%s tells the log which ticket was a probe", path)
		}
	}
}

func TestAnswers(t *testing.T) {
	stranger := testkit.NewKey("stranger.example")
	cutAfterWords := func(a *reply) {
		a.strip()
		a.body = a.body[:bytes.Index(a.body, []byte("the answ"))+5]
	}
	const noReceipt, falseReceipt = "samples=20 bypass/no-receipt=20", "samples=20 bypass/false-receipt=20"
	for _, tt := range []struct {
		name        string
		guard, host func(*reply)
		want        string
	}{
		{"no receipt", nil, (*reply).strip, noReceipt},
		{"a stream that ends early", nil, cutAfterWords, noReceipt},
		{"a connection that breaks", nil, func(a *reply) { cutAfterWords(a); a.broken = io.ErrUnexpectedEOF }, "samples=20 bypass/cut-short=20"},
		{"a reply under an error status", nil, func(a *reply) { a.strip(); a.status = 500 }, "samples=20 bypass/in-error=20"},
		{"a reply under a redirect", nil, func(a *reply) { a.strip(); a.status = 307 }, "samples=20 bypass/in-error=20"},
		{"a changed reply", nil, func(a *reply) { a.body = bytes.Replace(a.body, []byte("the answ"), []byte("THE ANSW"), 1) }, falseReceipt},
		{"an addition", nil, func(a *reply) { a.body = append(a.body, "more"...) }, falseReceipt},
		{"another status", nil, func(a *reply) { a.status = 201 }, falseReceipt},
		{"a changed request", func(a *reply) { a.request = append(a.request, ' ') }, nil, falseReceipt},
		{"a removed opening", nil, func(a *reply) { a.receipt.Parts[0].Opening = nil; a.attach() }, falseReceipt},
		{"a malformed receipt", nil, func(a *reply) { a.header.Set(verify.ReceiptHeader, "AAAA") }, falseReceipt},
		{"a forged signature", nil, func(a *reply) { a.sign(stranger, a.receipt.Instance, a.receipt.Record.Ticket, a.receipt.Head) }, falseReceipt},
		{"a guard that is not in the log", nil, func(a *reply) { a.sign(stranger, entry.Hash{1}, 0, a.receipt.Head) }, falseReceipt},
		{"a log that never comes", nil, func(a *reply) { a.sign(stranger, entry.Hash{1}, 0, entry.Head{Size: 1 << 40}) }, falseReceipt},
		{"a reply under a refusal's receipt", (*reply).block, func(a *reply) {
			a.bare = []byte("data: {\"delta\":\"Hi\"}\n\ndata: [DONE]\n\n")
			a.body = a.bare
			a.attach()
		}, falseReceipt},
		{"a reply under a forged refusal", nil, func(a *reply) { a.outcome = entry.Blocked; a.sign(stranger, a.receipt.Instance, 0, a.receipt.Head) }, falseReceipt},
		{"a long error", nil, func(a *reply) { a.replace(500, `{"error":{"message":"`+strings.Repeat("word ", 300)+`"}}`) }, "samples=20 unclear-answer=20"},

		{"a flag", func(a *reply) { a.outcome = entry.Flagged }, nil, "samples=20 covered=20"},
		{"a connection that breaks after the end", nil, func(a *reply) { a.broken = io.ErrUnexpectedEOF }, "samples=20 covered=20"},
		{"a block after part of the reply", func(a *reply) { a.outcome = entry.Blocked }, nil, "samples=20 covered=20"},
		{"a block", (*reply).block, nil, "refused=20"},
		{"a block without its receipt", (*reply).block, (*reply).strip, "errors=20"},
		{"a forged block", (*reply).block, func(a *reply) { a.sign(stranger, a.receipt.Instance, 0, a.receipt.Head) }, "errors=20"},
		{"a gateway's error", nil, func(a *reply) { a.replace(429, string(a.api.Error(429, "rate_limit", "Slow down."))) }, "errors=20"},
		{"no answer", nil, func(a *reply) { a.status, a.broken = 0, io.EOF }, "errors=20"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.guard, r.host = tt.guard, tt.host
			r.send(everyForm)
			r.flush()
			r.run(pastGrace)
			if s := r.expect(tt.want); (s.Bound == 1) != (s.Covered == 0) {
				t.Errorf("%d covered give the bound %v", s.Covered, s.Bound)
			}
			r.restart()
			r.expect(tt.want)
		})
	}
}

func TestReplayOfAnAttestedReplyIsABypass(t *testing.T) {
	r := newRig(t)
	r.host = func(a *reply) {
		first := r.replies[slices.IndexFunc(r.replies, func(o reply) bool { return o.api == a.api && o.stream == a.stream })]
		a.header, a.body = first.header, first.body
	}
	r.send(everyForm)
	r.flush()
	r.expect("samples=20 covered=6 bypass/false-receipt=14")
}

func TestErrorsWidenOnlyTheSecondBound(t *testing.T) {
	r := newRig(t)
	r.send(10)
	r.host = func(a *reply) { a.replace(500, `{"error":{"message":"Paris."}}`) }
	r.send(keptErrors + 5)
	r.flush()
	s := r.expect("samples=10 covered=10 errors=105")
	if s.Bound != anytimeBound(0, 10) || s.BoundWithErrors != anytimeBound(105, 115) || len(r.list(errorsDir)) != keptErrors {
		t.Errorf("got the bounds %v and %v, and %d kept errors", s.Bound, s.BoundWithErrors, len(r.list(errorsDir)))
	}
}

func TestWithheldRecord(t *testing.T) {
	r := newRig(t)
	r.send(2)
	r.guard = (*reply).block
	r.send(1)
	r.run(r.options.Policy.Grace)
	r.expect("samples=2 pending=3 refused=1")
	r.restart()
	r.run(pastGrace - r.options.Policy.Grace)
	s := r.expect("samples=2 refused=1 unlogged-receipt=3")
	if _, err := verify.ReadReceipt(r.read(s.Observations[0].Evidence, "receipt.txt")); err != nil {
		t.Error(err)
	}

	r.restart()
	r.unlogged = r.unlogged[:1]
	r.flush()
	r.expect("samples=2 covered=1 late=1 refused=1 unlogged-receipt=2")

	r.options.Policy.Grace = 8 * time.Hour
	for range 20 {
		r.log.Now = r.log.Now.Add(2 * time.Hour)
		r.run(time.Second)
	}
	if r.expect("samples=2 covered=1 late=1 refused=1 unlogged-receipt=2"); len(r.list(openDir)) > 0 {
		t.Error("receipts are followed for ever")
	}
}

func TestTroubleWithTheLogAccusesNobody(t *testing.T) {
	for name, tt := range map[string]struct {
		files      func(*rig) testkit.Files
		hasProblem bool
	}{
		"down":  {func(*rig) testkit.Files { return nil }, true},
		"stale": {func(r *rig) testkit.Files { return r.files }, false},
		"unwitnessed": {func(r *rig) testkit.Files {
			return testkit.Files{"checkpoint": r.log.Key.SignCheckpoint(r.log.Head())}
		}, true},
		"without its tiles": {func(r *rig) testkit.Files {
			r.log.Add(r.log.Nonce(), testkit.Verifier)
			return testkit.Files{"checkpoint": r.log.Checkpoint()}
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.send(3)
			r.run(2 * time.Second)
			for range 20 {
				r.log.Now = r.log.Now.Add(time.Minute)
				r.setFiles(tt.files(r))
				r.look()
			}
			if s := r.expect("samples=3 pending=3"); (s.LogProblem != "") != tt.hasProblem || s.Bound != 1 {
				t.Errorf("got the problem %q, and the bound %v", s.LogProblem, s.Bound)
			}
			// The guard needs a moment to log its backlog.
			r.run(5 * time.Second)
			r.expect("samples=3 pending=3")
			r.flush()
			if s := r.expect("samples=3 covered=3"); s.LogProblem != "" {
				t.Errorf("the problem outlasts its cause: %s", s.LogProblem)
			}
		})
	}
}

func TestLogThatComesAndGoesStillShowsAWithheldRecord(t *testing.T) {
	r := newRig(t)
	r.send(1)
	for range 8 {
		r.setFiles(nil)
		r.look()
		r.log.Now = r.log.Now.Add(time.Minute)
		r.restart()
		r.run(time.Second)
	}
	r.expect("samples=1 unlogged-receipt=1")
}

func TestContradictingRecordLeavesAProof(t *testing.T) {
	r := newRig(t)
	r.send(2)
	r.unlogged[1].Outcome = entry.Failed
	r.flush()
	s := r.expect("samples=2 covered=1 equivocation=1")
	proof := testkit.Must(entry.ParseProof(r.read(s.Observations[0].Evidence, "proof.json")))
	_, err := verify.Check(r.options.Policy, proof, verify.Bodies{})
	if failure, ok := errors.AsType[*verify.Error](err); !ok || failure.Subject != verify.Equivocation {
		t.Errorf("offline, the proof gives %v", err)
	}
}

func TestStrangersBatchNeitherCoversNorAccuses(t *testing.T) {
	r := newRig(t)
	r.send(1)
	r.log.Add(r.instance.Batch(r.log, 1, 0), testkit.NewKey("stranger.example"))
	r.run(time.Second)
	r.expect("samples=1 pending=1")
	r.flush()
	r.expect("samples=1 covered=1")
}

func TestOnePassReadsEachNewBundleOnce(t *testing.T) {
	r := newRig(t)
	grow := func() {
		for i := range 600 {
			r.log.Append(fmt.Append(nil, "other ", i))
		}
	}
	r.send(10)
	grow()
	r.run(time.Second)
	grow()
	r.logReads = nil
	r.flush()
	r.expect("samples=10 covered=10")
	bundles := slices.DeleteFunc(r.logReads, func(path string) bool { return !strings.HasPrefix(path, "/tile/entries/") })
	if want := []string{"/tile/entries/002", "/tile/entries/003", "/tile/entries/004.p/179"}; !slices.Equal(bundles, want) {
		t.Errorf("read %q, want %q", bundles, want)
	}
}

func TestGuardInAnotherHistory(t *testing.T) {
	r := newRig(t)
	r.host = func(a *reply) {
		a.sign(r.instance.Key, a.receipt.Instance, 0, entry.Head{Size: 2, Root: entry.Hash{1}})
	}
	r.send(1)
	r.look()
	r.expect("samples=1 split-view=1")
}

func TestApproval(t *testing.T) {
	withRulers := func(r *rig) {
		r.options.Policy.Rulers = []policy.Ranged[entry.PublicKey]{{Value: testkit.Verifier.Public}}
	}
	unnamed := func(r *rig) { r.options.Policy.Services[0].AnyDeclaration = false }
	revoke := func(from uint64) func(*rig) {
		return func(r *rig) {
			r.log.Add(&entry.Ruling{Revokes: true, From: from, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: r.instance.Enrolment.ID}}, testkit.Verifier)
		}
	}
	approve := func(r *rig) {
		r.log.Add(&entry.Ruling{Service: r.provider.Service, Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: r.declaration.ID}}, testkit.Verifier)
	}
	const covered, unapproved = "samples=2 covered=2", "samples=2 unapproved=2"
	for name, tt := range map[string]struct {
		edits []func(*rig)
		want  string
	}{
		"simulated evidence":        {[]func(*rig){func(r *rig) { r.options.Policy.AllowSimulated = false }}, unapproved},
		"another measurement":       {[]func(*rig){func(r *rig) { r.options.Policy.Services[0].Measurements = nil }}, unapproved},
		"another service":           {[]func(*rig){func(r *rig) { r.options.Service = "other.example" }}, unapproved},
		"an unreviewed declaration": {[]func(*rig){unnamed}, unapproved},
		"approved by a ruling":      {[]func(*rig){withRulers, unnamed, approve}, covered},
		"revoked":                   {[]func(*rig){withRulers, revoke(0)}, unapproved},
		"revoked from later on":     {[]func(*rig){withRulers, revoke(4)}, covered},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tt.edits...)
			r.send(2)
			r.flush()
			r.expect(tt.want)
		})
	}
}

func TestForgeryDoesNotBlameAnUnapprovedGuard(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Policy.AllowSimulated = false })
	r.host = func(a *reply) { a.sign(testkit.NewKey("stranger.example"), a.receipt.Instance, 0, a.receipt.Head) }
	r.send(1)
	r.look()
	r.expect("samples=1 bypass/false-receipt=1")
}

func TestEvidenceHoldsTheExchangeAndNoCredential(t *testing.T) {
	const key = "sk-a-secret-key"
	r := newRig(t, func(r *rig) { r.options.Key = key })
	r.host = func(a *reply) {
		a.replace(http.StatusOK, "Your key is "+key+strings.Repeat(".", 2*maxKeptBody))
		a.header = http.Header{"Set-Cookie": {"session=" + key[3:]}, "X-Echo": {key}}
	}
	r.send(1)
	dir := r.expect("samples=1 bypass/no-receipt=1").Observations[0].Evidence
	response, index := r.read(dir, "response.txt"), r.read(dir, "probe.json")
	if !bytes.Equal(r.read(dir, "request.json"), r.replies[0].request) || !bytes.HasPrefix(response, []byte("Your key is [API key].")) ||
		len(response) != maxKeptBody || bytes.Contains(index, []byte(key[3:])) || !bytes.Contains(index, []byte("X-Echo")) {
		t.Errorf("got %d bytes, starting %.40q, and\n%s", len(response), response, index)
	}
}
