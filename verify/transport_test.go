package verify_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

func (r *rig) savedProof(a answer) *entry.Proof {
	return testkit.Must(entry.ParseProof(testkit.Must(os.ReadFile(filepath.Join(r.options.Dir, a.header.Get(verify.IDHeader)+".json")))))
}

func TestAnHonestResponsePassesAndLeavesAProof(t *testing.T) {
	nonces := map[string]bool{}
	eachForm(t, func(t *testing.T, api *chat.API, stream bool) {
		r := newRig(t, script{}.play())
		got := r.send(http.MethodPost, "/gateway"+api.Path+"?beta=true", requestFor(api, stream, question))
		sent := r.last()
		if h := got.header; !bytes.Equal(got.body, sent.body) || h.Get(verify.CheckHeader) != "receipt" || h.Get("Rollcall-Evidence") != "SIMULATED" ||
			h.Get("Rollcall-Outcome") != "served" || h.Get("Content-Type") != sent.header.Get("Content-Type") {
			t.Fatalf("got %v and %s", h, got.body)
		}
		r.expectStanding("before the batch", 1)
		r.flush()
		r.expectStanding("after the batch", 0)
		result, err := verify.Check(r.policy, r.savedProof(got), verify.Bodies{Request: sent.request, Response: got.body})
		if err != nil || len(result.Unchecked) > 0 || len(result.Record.Request.Nonce) < 20 || nonces[result.Record.Request.Nonce] {
			t.Fatalf("got %+v, %v", result, err)
		}
		nonces[result.Record.Request.Nonce] = true
	})
}

func TestAHostCannotChangeAResponse(t *testing.T) {
	const missing, wrong = "receipt_missing", "receipt_false"
	strip := func(_ *rig, a *answer) {
		a.header.Del(verify.ReceiptHeader)
		if body, _, err := entry.SplitStream(a.body); err == nil {
			a.body = body
		}
	}
	id := func(id func(*rig) string) func(*rig, *answer) {
		return func(r *rig, a *answer) { a.header.Set(verify.IDHeader, id(r)) }
	}
	cheats := map[string]struct {
		want string
		host func(*rig, *answer)
	}{
		"strips the receipt": {missing, strip},
		"goes around the guard": {missing, func(r *rig, a *answer) {
			strip(r, a)
			a.header.Del(verify.IDHeader)
			a.header.Set(verify.CheckHeader, "receipt")
		}},
		"redirects":                   {missing, func(_ *rig, a *answer) { *a = answer{status: 302, header: http.Header{"Location": {"/v1/models"}}} }},
		"strips an error's receipt":   {missing, func(r *rig, a *answer) { strip(r, a); a.status = 500 }},
		"changes the text":            {wrong, func(_ *rig, a *answer) { a.body = bytes.Replace(a.body, []byte(`"secret`), []byte(`"sacred`), 1) }},
		"appends":                     {wrong, func(_ *rig, a *answer) { a.body = append(a.body, "data: {}\n\n"...) }},
		"changes the status":          {wrong, func(_ *rig, a *answer) { a.status = 201 }},
		"garbles the receipt":         {wrong, func(_ *rig, a *answer) { a.setReceipt("not base64!") }},
		"reuses an ID":                {wrong, id(func(r *rig) string { return r.answers[0].header.Get(verify.IDHeader) })},
		"drops the ID":                {wrong, id(func(*rig) string { return "" })},
		"makes the ID a path":         {wrong, id(func(r *rig) string { return r.receipt.Instance.Short() + "-/../../0123456789abcdef" })},
		"gives another instance's ID": {wrong, id(func(*rig) string { return "0123456789ab-0123456789abcdef" })},
		"replays an earlier response": {wrong, func(r *rig, a *answer) {
			fresh := a.header.Get(verify.IDHeader)
			*a = r.answers[0]
			a.header = a.header.Clone()
			a.header.Set(verify.IDHeader, fresh)
		}},
		"removes an opening": {wrong, func(_ *rig, a *answer) {
			sealed := testkit.Must(entry.ParseReceipt(a.receipt.Marshal()))
			sealed.Parts[0].Opening = nil
			a.setReceipt(sealed.Base64())
		}},
		"signs with its own key": {wrong, func(r *rig, a *answer) {
			a.setReceipt(testkit.Must(entry.SignReceipt(r.provider.Key.Private, a.receipt.Instance, a.receipt.Record, r.head, r.parts)).Base64())
		}},
		"names a hidden instance": {wrong, func(r *rig, a *answer) {
			a.setReceipt(testkit.Must(entry.SignReceipt(r.instance.Key.Private, entry.Hash{1}, a.receipt.Record, r.head, r.parts)).Base64())
		}},
	}
	eachForm(t, func(t *testing.T, api *chat.API, stream bool) {
		r := newRig(t, script{}.play())
		r.askIn(api, stream)
		for name, cheat := range cheats {
			r.host = func(a *answer) { cheat.host(r, a) }
			got := r.askIn(api, stream)
			if got.refusal() != cheat.want || got.status != http.StatusBadGateway || got.header.Get("X-Should-Retry") != "false" ||
				bytes.Contains(got.body, []byte(`"type":"error"`)) != (api == chat.Messages) {
				t.Errorf("the host %s: got status %d and %s", name, got.status, got.body)
			}
		}
		if strings.Contains(r.logged.String(), "secret") {
			t.Errorf("content was logged: %s", &r.logged)
		}
		r.expectStanding("only the honest response is kept", 1)
	})
}

func TestAHostCannotChangeARequest(t *testing.T) {
	r := newRig(t, script{}.play())
	for name, change := range map[string]func(*http.Request){
		"nonce": func(req *http.Request) { req.Header.Del("Rollcall-Nonce") },
		"query": func(req *http.Request) { req.URL.RawQuery = "tier=cheap" },
		"path":  func(req *http.Request) { req.URL.Path = chat.Messages.Path },
		"body": func(req *http.Request) {
			req.Body = io.NopCloser(strings.NewReader(`{"messages":[{"role":"user","content":"Say: else"}]}`))
		},
	} {
		r.inbound = change
		r.expectRefusal(name, "receipt_false")
	}
}

func TestUnsignedHeadersDoNotDecideHowABodyIsRead(t *testing.T) {
	r := newRig(t, script{}.play())
	r.host = func(a *answer) {
		a.header.Set("Content-Type", "text/html; charset=utf-16")
		a.header.Set("Content-Encoding", "br")
	}
	if h := r.expectRefusal("relabelled", "").header; h.Get("Content-Type") != "application/json" || h.Get("Content-Encoding") != "" {
		t.Errorf("got %v", h)
	}
}

func TestWhatHasNoTicketIsMarkedOrNotSent(t *testing.T) {
	r := newRig(t, script{}.play())
	for _, status := range []int{401, 429, 502} {
		r.host = func(a *answer) {
			*a = answer{status: status, body: []byte("no"), header: http.Header{"Retry-After": {"3"}, verify.CheckHeader: {"logged"}, "Rollcall-Outcome": {"served"}}}
		}
		got := r.ask()
		if h := got.header; got.status != status || string(got.body) != "no" || h.Get("Retry-After") != "3" ||
			h.Get(verify.CheckHeader) != "unverified" || h.Get("Rollcall-Outcome") != "" {
			t.Errorf("status %d: got %+v", status, got)
		}
	}
	r.host = nil
	if got := r.send(http.MethodGet, "/v1/models", ""); got.status != http.StatusOK || got.header.Get(verify.CheckHeader) != "unverified" {
		t.Errorf("the model list: got %+v", got)
	}
	sent := len(r.answers)
	for _, route := range [][2]string{{"POST", "/v1/embeddings"}, {"POST", "/v1/models"}, {"GET", "/v1/responses"}, {"GET", "/v1/responses/resp_1"}} {
		if got := r.send(route[0], route[1], "{}"); got.refusal() != "unknown_route" || len(r.answers) > sent {
			t.Errorf("%s: got %s", route, got.body)
		}
	}
}

func TestOnlyApprovedGuardsOfTheServicePass(t *testing.T) {
	s := script{}.play()
	s.policy.Services[0].AnyDeclaration = false
	newRig(t, s).expectRefusal("an unreviewed declaration", "guard_unapproved")

	s = script{}.play()
	s.policy.AllowSimulated = false
	newRig(t, s).expectRefusal("simulated evidence", "guard_unapproved")

	s = script{}.play()
	s.policy.Services = append(s.policy.Services, &policy.Service{Name: "strict.example"})
	r := newRig(t, s, func(o *verify.TransportOptions) { o.Service = "strict.example" })
	r.expectRefusal("another service's guard", "guard_unapproved")
	r.options.Service = ""
	if _, err := verify.NewTransport(r.options); err == nil {
		t.Error("two services, and none named: no error")
	}
}

func impatient(o *verify.TransportOptions) { o.LogTimeout = 500 * time.Millisecond }

func TestAKnownGuardNeedsNoLog(t *testing.T) {
	r := newRig(t, script{}.play(), impatient)
	r.logDown.Store(true)
	r.expectRefusal("an unknown guard in an outage", "log_unavailable")
	r.policy.Mirror = r.logDir
	r.expectRefusal("with a mirror", "")
	reads := r.logReads.Load()
	if r.expectRefusal("a known guard", ""); r.logReads.Load() != reads {
		t.Error("the log was read again")
	}
}

func TestAGuardThatIsAheadOfTheLogIsNotAccused(t *testing.T) {
	r := newRig(t, script{}.play(), impatient)
	r.instance = *r.provider.Enrol(r.log, r.declaration)
	r.expectRefusal("before its enrolment is served", "log_unavailable")
	r.publishTo(r.logDir)
	r.expectRefusal("afterwards", "")
}

func TestRulingsAreFollowed(t *testing.T) {
	r := newRig(t, ruledStory(script{}))
	r.expectRefusal("before the approvals", "guard_unapproved")
	r.approve()
	r.publishTo(r.logDir)
	r.expectRefusal("after them", "")
	r.flush()
	r.expectStanding("approved", 0)

	r.log.Add(r.revocation(r.log.Head().Size+1), ruler)
	r.publishTo(r.logDir)
	r.expectRefusal("before the revocation is read", "")
	r.flush()
	r.expectStanding("its record is struck", 0, verify.Revoked)
	r.expectRefusal("afterwards", "guard_unapproved")
}

func TestNoRequestIsSentWhileARevocationCouldBeHidden(t *testing.T) {
	s := ruledStory(script{})
	s.approve()
	r := newRig(t, s)
	r.expectRefusal("fresh", "")
	r.logDown.Store(true)
	r.log.Now = r.log.Now.Add(verify.DefaultMaxLogAge - time.Second)
	r.expectRefusal("a short outage", "")
	r.log.Now = r.log.Now.Add(2 * time.Second)
	r.expectRefusal("a long one", "log_unavailable")
	r.logDown.Store(false)
	if got := r.expectRefusal("a frozen log", "log_unavailable"); len(r.answers) != 2 || got.header.Get("X-Should-Retry") != "true" {
		t.Errorf("%d requests were sent, and the refusal has %v", len(r.answers), got.header)
	}
	r.wait(0)
	r.expectRefusal("cosigned again", "")
}

func TestALogWithTwoHistoriesIsRefusedForGood(t *testing.T) {
	s, other := ruledStory(script{}), script{}.play()
	s.approve()
	r := newRig(t, s)
	r.expectStanding("one history", 0)
	other.pad(5)
	other.publishTo(r.logDir)
	r.expectStanding("two", 0, verify.SplitView)
	r.restart()
	r.expectStanding("after a restart", 0, verify.SplitView)
	r.expectRefusal("after a restart", "log_unavailable")
}

func TestWaitForLog(t *testing.T) {
	r := newRig(t, script{}.play(), impatient, func(o *verify.TransportOptions) { o.WaitForLog = true })
	r.expectRefusal("withheld", "not_logged")
	r.expectStanding("withheld", 1)
	r.host = func(*answer) { r.flush() }
	if got := r.expectRefusal("logged", ""); got.header.Get(verify.CheckHeader) != "logged" || r.savedProof(got).Receipt.Record != r.last().receipt.Record {
		t.Errorf("got %v", got.header)
	}
	r.host = func(*answer) { r.unlogged[0].Outcome = entry.Blocked; r.flush() }
	r.expectRefusal("logged otherwise", "guard_unapproved")
}
