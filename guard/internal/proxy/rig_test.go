package proxy

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// denied is blocked by the rig's first rule. No test may find it in a response or in the log.
const denied = "swordfish"

var (
	chatPath = chat.Completions.Path
	both     = []string{safeguard.OnPrompt, safeguard.OnReply}
)

var (
	instanceKey = testkit.NewKey("instance")
	instance    = entry.Hash{0xab, 0xcd}
	idForm      = regexp.MustCompile("^" + instance.Short() + "-[0-9a-f]{32}$")
)

// A roll signs real receipts and keeps them. Its fields are set before the first request.
type roll struct {
	admitErr, finishErr error
	abort               chan struct{}
	// logged gives Logged its result.
	logged   chan error
	finished chan *entry.Receipt

	// observed gets what the classifier made of each exchange.
	observed chan []bool

	admitted, finishes atomic.Uint64
}

type ticket struct {
	*roll
	number uint64
}

func (r *roll) Admit() (Ticket, error) {
	if r.admitErr != nil {
		return nil, r.admitErr
	}
	return ticket{r, r.admitted.Add(1) - 1}, nil
}

func (ticket) Instance() entry.Hash       { return instance }
func (t ticket) Aborted() <-chan struct{} { return t.abort }

func (t ticket) Observe(answers []bool) { t.observed <- answers }

func (t ticket) Finish(outcome entry.Outcome, parts []entry.Part) (*entry.Receipt, error) {
	t.finishes.Add(1)
	if t.finishErr != nil {
		return nil, t.finishErr
	}
	record := entry.Record{Ticket: t.number, Kind: entry.Inference, Outcome: outcome}
	receipt, err := entry.SignReceipt(instanceKey.Private, instance, record, entry.Head{Size: 1}, parts)
	select {
	case t.finished <- receipt:
	default:
	}
	return receipt, err
}

func (t ticket) Logged(ctx context.Context) error {
	select {
	case err := <-t.logged:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A rig is a proxy between a real client and a real upstream server.
type rig struct {
	t     *testing.T
	roll  *roll
	proxy *proxy
	// api is what chat and verify speak.
	api    *chat.API
	url    string
	client *http.Client
	asked  atomic.Int64
	log    syncBuffer
}

func testOptions() Options {
	return Options{
		Config: Config{
			APIs: chat.Names(), Streaming: StreamHold,
			Safeguards: []safeguard.Config{
				{Name: "watch", Type: "rules", Action: "flag", On: both, Deny: []string{"dubious"}},
				{Name: "deny", Type: "rules", Action: "block", On: both, Deny: []string{"(?i)" + denied, "^secret$"}},
			},
			MaxRequestBytes: 64 << 10, MaxResponseBytes: 64 << 10, ReceiptSeconds: 600, MaxReceipts: 100,
		},
		MaxOpenRequests: 1000,
		Declaration: &entry.Declaration{
			Service: "chat.example", LongestRequest: 5 * time.Minute,
			Models: []entry.Component{{Name: "big"}, {Name: "small"}},
		},
	}
}

func withUpstream(u Upstream) func(*Options) {
	return func(o *Options) { o.Upstreams = map[string]Upstream{"big": u, "small": u} }
}

func changeUpstream(change func(*Upstream)) func(*Options) {
	return func(o *Options) {
		u := o.Upstreams["big"]
		change(&u)
		withUpstream(u)(o)
	}
}

// newRig listens on loopback.
func newRig(t *testing.T, model http.Handler, changes ...func(*Options)) *rig {
	return buildRig(t, serveOnLoopback, model, changes)
}

// newTimedRig connects its parts in memory, so that it can run in a synctest bubble.
func newTimedRig(t *testing.T, model http.Handler, changes ...func(*Options)) *rig {
	return buildRig(t, serveInMemory, model, changes)
}

func buildRig(t *testing.T, serve func(*testing.T, http.Handler) (string, http.RoundTripper), model http.Handler, changes []func(*Options)) *rig {
	r := &rig{t: t, api: chat.Completions, roll: &roll{observed: make(chan []bool, 16), abort: make(chan struct{}), logged: make(chan error), finished: make(chan *entry.Receipt, 1)}}
	// Registered first, so that it runs once the servers have stopped.
	t.Cleanup(func() {
		if admitted, finishes := r.roll.admitted.Load(), r.roll.finishes.Load(); admitted != finishes {
			t.Errorf("%d tickets were finished %d times", admitted, finishes)
		}
		if strings.Contains(r.log.String(), denied) {
			t.Errorf("the log quotes traffic:\n%s", r.log.String())
		}
	})
	base, transport := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.asked.Add(1)
		model.ServeHTTP(w, req)
	}))
	o := testOptions()
	o.Roll = r.roll
	withUpstream(Upstream{URL: testkit.Must(url.Parse(base)), Transport: transport})(&o)
	o.Logger = slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	for _, change := range changes {
		change(&o)
	}
	r.proxy = testkit.Must(New(o)).(*proxy)
	r.url, transport = serve(t, r.proxy)
	r.client = &http.Client{Transport: transport}
	return r
}

// An answer is what a client got.
type answer struct {
	status int
	header http.Header
	body   string
	// receipt and details are set by verify.
	receipt *entry.Receipt
	details entry.Details
}

func (r *rig) try(ctx context.Context, method, target, body string, header ...string) (*answer, error) {
	req := testkit.Must(http.NewRequestWithContext(ctx, method, r.url+target, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return &answer{status: resp.StatusCode, header: resp.Header, body: string(data)}, err
}

func (r *rig) do(method, target, body string, header ...string) *answer {
	r.t.Helper()
	a, err := r.try(r.t.Context(), method, target, body, header...)
	if err != nil {
		r.t.Fatal(err)
	}
	return a
}

// chat sends a request that must get a ticket, and verifies the answer.
func (r *rig) chat(body string, status int, outcome entry.Outcome) *answer {
	r.t.Helper()
	a := r.do(http.MethodPost, r.api.Path, body)
	r.verify(body, a, status, outcome)
	return a
}

// verify does what a user's verifier does, from the bytes that the client saw.
func (r *rig) verify(request string, a *answer, status int, outcome entry.Outcome) {
	t := r.t
	t.Helper()
	if a.status != status {
		t.Fatalf("status %d, want %d: %s", a.status, status, a.body)
	}
	stream := a.header.Get("Content-Type") == typeStream
	released := []byte(a.body)
	var err error
	if stream {
		released, a.receipt, err = entry.SplitStream(released)
	} else {
		a.receipt, err = entry.ParseReceipt(testkit.Must(base64.StdEncoding.DecodeString(a.header.Get("Rollcall-Receipt"))))
	}
	if err == nil {
		err = a.receipt.Verify(instanceKey.Public)
	}
	if err != nil {
		t.Fatal(err)
	}
	if a.receipt.Record.Outcome != outcome {
		t.Errorf("outcome %v, want %v: %s", a.receipt.Record.Outcome, outcome, released)
	}
	if bytes.Contains(released, []byte(denied)) {
		t.Errorf("denied text was released: %s", released)
	}
	prompt, _ := r.api.Prompt([]byte(request))
	reply, _ := r.api.Reply(released, stream)
	for name, body := range map[string][]byte{entry.PartPrompt: prompt, entry.PartReply: reply} {
		o := a.receipt.Opening(name)
		if (o == nil) != (body == nil) || (o != nil && (!o.Matches(body) || string(o.Meta) != r.api.Layout)) {
			t.Errorf("the %s part is %v for the content %s", name, o, body)
		}
	}
	response := a.receipt.Opening(entry.PartResponse)
	if !a.receipt.Opening(entry.PartRequest).Matches([]byte(request)) || !response.Matches(released) {
		t.Error("the receipt does not match the bodies")
	}
	if meta := testkit.Must(entry.ParseResponseMeta(response.Meta)); int(meta.Status) != status || meta.Stream != stream {
		t.Errorf("the response's meta is %+v", meta)
	}
	a.details = testkit.Must(entry.ParseDetails(a.receipt.Opening(entry.PartDetails).Meta))

	id := a.header.Get("Rollcall-Id")
	if fetched := r.do(http.MethodGet, receiptsPrefix+id, ""); !idForm.MatchString(id) || fetched.body != a.receipt.Base64() {
		t.Errorf("the id %q fetches %s", id, fetched.body)
	}
}

func (a *answer) verdicts() string {
	var list []string
	for _, v := range a.details.Verdicts {
		list = append(list, strings.TrimSpace(strings.Join([]string{v.Safeguard, v.On, v.Result, v.Reason}, " ")))
	}
	return strings.Join(list, ", ")
}

// errorCode returns the code of an error in OpenAI's shape.
func (a *answer) errorCode() string {
	var body struct {
		Error struct{ Message, Type, Code string } `json:"error"`
	}
	if json.Unmarshal([]byte(a.body), &body, json.MatchCaseInsensitiveNames(true)) != nil || body.Error.Message == "" || body.Error.Type == "" {
		return "not an error: " + a.body
	}
	return body.Error.Code
}

func ask(text string, stream bool) string {
	return string(marshal(object{"model": "big", "stream": stream, "messages": []object{{"role": "user", "content": text}}}))
}

// completionStream returns the events with those data, and the terminator.
func completionStream(data ...[]byte) string {
	var events []chat.Event
	for _, d := range data {
		events = append(events, chat.Event{Data: d})
	}
	return string(chat.WriteEvents(append(events, chat.Done)...))
}

// answering is an upstream that always gives one answer.
func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// stalling is an upstream that never answers. It reports each request on reached.
func stalling(reached chan<- struct{}) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		reached <- struct{}{}
		<-r.Context().Done()
	}
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
