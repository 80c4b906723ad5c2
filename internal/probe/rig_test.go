package probe

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// A rig is a prober in front of a guard whose key the test holds. The log and its time move only when the test
// says so.
type rig struct {
	*Prober
	t           *testing.T
	options     Options
	log         *testkit.Log
	provider    *testkit.Provider
	declaration *entry.Entry
	instance    *testkit.Instance

	// host, if set, changes each reply on its way. guard, if set, changes it before it is attested.
	host, guard func(*reply)

	mu       sync.Mutex
	files    testkit.Files // nil while the log is down
	logReads []string
	replies  []reply
	unlogged []entry.Record
}

// A reply is a response on its way to the prober.
type reply struct {
	req     *http.Request
	api     *chat.API
	request []byte
	stream  bool

	status  int
	header  http.Header
	body    []byte
	outcome entry.Outcome
	details entry.Details
	// bare is the body without a receipt.
	bare    []byte
	receipt *entry.Receipt
	// broken, if set, follows the body.
	broken error
}

func newRig(t *testing.T, edits ...func(*rig)) *rig {
	r := &rig{t: t, log: testkit.NewLog(3), provider: testkit.NewProvider("provider.example", "chat.example")}
	r.declaration = r.log.Add(r.provider.Declaration(r.log), r.provider.Key)
	r.instance = r.provider.Enrol(r.log, r.declaration)
	server := httptest.NewServer(http.HandlerFunc(r.serveLog))
	t.Cleanup(server.Close)
	r.options = Options{Policy: r.log.Trust(r.provider), Service: "chat.example", URL: &url.URL{Scheme: "http", Host: "provider.example"},
		Transport: r, Prompts: prompts.Traffic{{"Say: the answer is here"}}, Dir: t.TempDir(), Random: rand.NewPCG(1, 2)}
	r.options.Policy.URL = server.URL
	for _, edit := range edits {
		edit(r)
	}
	r.publish()
	r.restart()
	return r
}

func (r *rig) restart() { r.Prober = testkit.Must(Open(r.options)) }

func (r *rig) serveLog(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logReads = append(r.logReads, req.URL.Path)
	if r.files == nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if data, ok := r.files[req.URL.Path[1:]]; ok {
		_, _ = w.Write(data)
	} else {
		w.WriteHeader(http.StatusNotFound)
	}
}

func (r *rig) setFiles(files testkit.Files) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = files
}

func (r *rig) publish() { r.setFiles(r.log.Files()) }

// RoundTrip is the guard, and the host around it.
func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"data":[{"id":"big"},{"id":"small"}]}`))}, nil
	}
	a := reply{req: req, api: chat.ForPath(req.URL.Path), request: testkit.Must(io.ReadAll(req.Body)), outcome: entry.Served}
	model := httptest.NewRecorder()
	canned.Handler().ServeHTTP(model, httptest.NewRequest(http.MethodPost, req.URL.Path, bytes.NewReader(a.request)))
	a.status, a.header, a.body, a.stream = model.Code, model.Header(), model.Body.Bytes(), model.Header().Get("Content-Type") == "text/event-stream"
	if r.guard != nil {
		r.guard(&a)
	}
	r.attest(&a)
	if a.header, a.body = a.header.Clone(), bytes.Clone(a.body); r.host != nil {
		r.host(&a)
	}
	if a.status == 0 {
		return nil, a.broken
	}
	var body io.Reader = bytes.NewReader(a.body)
	if a.broken != nil {
		body = io.MultiReader(body, iotest.ErrReader(a.broken))
	}
	return &http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(body)}, nil
}

func (r *rig) attest(a *reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.bare = a.body
	a.sign(r.instance.Key, r.instance.Enrolment.ID, uint64(len(r.replies)), r.log.Head())
	r.replies, r.unlogged = append(r.replies, *a), append(r.unlogged, a.receipt.Record)
}

func (a *reply) sign(key testkit.Key, instance entry.Hash, ticket uint64, head entry.Head) {
	a.receipt = testkit.Must(entry.SignReceipt(key.Private, instance, entry.Record{Ticket: ticket, Kind: entry.Inference, Outcome: a.outcome}, head, []entry.Part{
		entry.NewPart(entry.PartRequest, testkit.Must(entry.RequestMeta{Method: http.MethodPost, Target: a.api.Path}.Marshal()), a.request),
		entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: uint16(a.status), Stream: a.stream}.Marshal(), a.bare),
		entry.NewPart(entry.PartDetails, testkit.Must(a.details.Marshal()), nil),
	}))
	a.attach()
}

func (a *reply) attach() {
	if a.stream {
		a.body = entry.JoinStream(a.bare, a.receipt)
	} else {
		a.header.Set("Rollcall-Receipt", a.receipt.Base64())
	}
}

func (a *reply) strip() { a.body, a.header = a.bare, http.Header{} }

// replace makes it an answer of the host's own.
func (a *reply) replace(status int, body string) {
	a.status, a.header, a.body = status, http.Header{}, []byte(body)
}

// block is a guard's refusal of the prompt.
func (a *reply) block() {
	a.outcome, a.details.Verdicts = entry.Blocked, []entry.Verdict{{Safeguard: "theirs", On: "prompt", Result: "block", Reason: "rule 3"}}
	if a.body = a.api.ErrorEvents(http.StatusForbidden, "prompt_blocked", "Blocked."); !a.stream {
		a.status, a.body = http.StatusForbidden, a.api.Error(http.StatusForbidden, "prompt_blocked", "Blocked.")
	}
}

// everyForm is enough probes, with the rig's seed, for each API to be asked both ways.
const everyForm = 20

func (r *rig) send(n int) {
	r.t.Helper()
	for range n {
		if err := r.Send(r.t.Context()); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *rig) look() {
	r.t.Helper()
	if err := r.Look(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
}

// flush logs the guard's records, and looks.
func (r *rig) flush() {
	batch := r.instance.Batch(r.log, uint64(len(r.replies)))
	batch.Records, r.unlogged = r.unlogged, nil
	r.log.Add(batch, r.instance.Key)
	r.publish()
	r.look()
}

// run lets the log run, and looks once a second.
func (r *rig) run(d time.Duration) {
	for range d / time.Second {
		r.log.Now = r.log.Now.Add(time.Second)
		r.publish()
		r.look()
	}
}

// brief lists the counts that are not zero.
func brief(c Counts) string {
	var words []string
	add := func(name string, count uint64) {
		if count > 0 {
			words = append(words, fmt.Sprint(name, "=", count))
		}
	}
	add("samples", c.Samples)
	add("covered", c.Covered)
	add("late", c.Late)
	add("pending", c.Pending)
	add("interrupted", c.Interrupted)
	add("refused", c.Refused)
	add("errors", c.Errors)
	add("screened", c.Screened)
	add("unscreened", c.Unscreened)
	for _, o := range c.Observations {
		add(strings.TrimSuffix(string(o.Code)+"/"+o.Cause, "/"), o.Count)
	}
	return strings.Join(words, " ")
}

// expect also checks that the counts add up, and that each observation has its exchange on disk.
func (r *rig) expect(want string) Summary {
	r.t.Helper()
	s := r.Summary()
	if got := brief(s.Counts); got != want || s.Sent != s.Samples+s.Refused+s.Errors {
		r.t.Fatalf("got %q of %d sent, want %q\n%+v %s", got, s.Sent, want, s.Observations, s.LogProblem)
	}
	var observed uint64
	for _, o := range s.Observations {
		if observed += o.Count; len(r.read(o.Evidence, "request.json")) == 0 || !bytes.Contains(r.read(o.Evidence, "probe.json"), []byte(o.Code)) {
			r.t.Errorf("%s is not the evidence of %s", o.Evidence, o.Code)
		}
	}
	if kept := r.list(observationsDir); uint64(len(kept)) != observed {
		r.t.Errorf("%d observations have %d folders", observed, len(kept))
	}
	return s
}

func (r *rig) read(elem ...string) []byte {
	return testkit.Must(os.ReadFile(filepath.Join(r.options.Dir, filepath.Join(elem...))))
}

func (r *rig) list(dir string) []string {
	return testkit.Must(filepath.Glob(filepath.Join(r.options.Dir, dir, "*")))
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
