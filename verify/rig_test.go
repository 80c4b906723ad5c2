package verify_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// A rig is a transport in front of a guard whose key the test holds. The log grows only when the test says so.
type rig struct {
	*story
	t         *testing.T
	options   verify.TransportOptions
	transport *verify.Transport
	logDir    string
	logDown   atomic.Bool
	// lookup, if not 0, is the status with which the log's lookup always answers.
	lookup   atomic.Int32
	logReads atomic.Int32
	logged   bytes.Buffer

	// host, if set, changes each response on its way. inbound does the same to requests.
	host    func(*answer)
	inbound func(*http.Request)
	// answers are as the guard gave them, and unlogged the records that it has yet to log.
	answers  []answer
	unlogged []entry.Record
}

// An answer is a response with its body at hand. If reader is set, the body comes from there.
type answer struct {
	status  int
	header  http.Header
	body    []byte
	reader  io.Reader
	request []byte
	receipt *entry.Receipt
}

func newRig(t *testing.T, s *story, edits ...func(*verify.TransportOptions)) *rig {
	r := &rig{story: s, t: t, logDir: s.publish(t)}
	files := http.FileServer(http.Dir(r.logDir))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.logReads.Add(1)
		if status := int(r.lookup.Load()); r.logDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if status != 0 && strings.HasPrefix(req.URL.Path, "/proof/") {
			w.WriteHeader(status)
		} else {
			files.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	s.policy.URL = server.URL
	r.options = verify.TransportOptions{Policy: s.policy, Dir: t.TempDir(), Base: r, Logger: slog.New(slog.NewTextHandler(&r.logged, nil))}
	for _, edit := range edits {
		edit(&r.options)
	}
	r.restart()
	return r
}

func (r *rig) restart() {
	r.transport = testkit.Must(verify.NewStillTransport(r.options, func() time.Time { return r.log.Now }))
}

// RoundTrip is the guard, and the host around it.
func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.inbound != nil {
		r.inbound(req)
	}
	a := answer{status: http.StatusOK, header: http.Header{}, body: []byte(`{"data":[]}`)}
	if req.Method == http.MethodPost {
		a = r.attest(req)
	}
	r.answers = append(r.answers, a)
	if a.header, a.body = a.header.Clone(), bytes.Clone(a.body); r.host != nil {
		r.host(&a)
	}
	if a.reader == nil {
		a.reader = bytes.NewReader(a.body)
	}
	return &http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(a.reader)}, nil
}

func (r *rig) attest(req *http.Request) answer {
	body := testkit.Must(io.ReadAll(req.Body))
	target := strings.TrimPrefix(req.URL.RequestURI(), "/gateway")
	api, model := chat.ForPath(strings.TrimPrefix(req.URL.Path, "/gateway")), httptest.NewRecorder()
	canned.Handler().ServeHTTP(model, httptest.NewRequest(http.MethodPost, target, bytes.NewReader(body)))
	a := answer{status: model.Code, header: model.Header(), body: model.Body.Bytes(), request: body}
	stream := a.header.Get("Content-Type") == "text/event-stream"
	r.head, r.parts = r.log.Head(), []entry.Part{
		entry.NewPart(entry.PartPrompt, []byte(api.Layout), testkit.Must(api.Prompt(body))),
		entry.NewPart(entry.PartReply, []byte(api.Layout), testkit.Must(api.Reply(a.body, stream))),
		entry.NewPart(entry.PartRequest, testkit.Must(entry.RequestMeta{Method: req.Method, Target: target, Nonce: req.Header.Get("Rollcall-Nonce")}.Marshal()), body),
		entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: uint16(a.status), Stream: stream}.Marshal(), a.body),
		entry.NewPart(entry.PartDetails, []byte("{}"), nil),
	}
	a.receipt = r.sign(uint64(10+len(r.answers)), entry.Served)
	r.unlogged = append(r.unlogged, a.receipt.Record)
	a.header.Set(verify.IDHeader, fmt.Sprintf("%s-%032x", a.receipt.Instance.Short(), len(r.answers)))
	if stream {
		a.body = entry.JoinStream(a.body, a.receipt)
	} else {
		a.header.Set(verify.ReceiptHeader, a.receipt.Base64())
	}
	return a
}

// setReceipt puts another receipt where the answer has its own.
func (a *answer) setReceipt(encoded string) {
	if a.header.Get(verify.ReceiptHeader) != "" {
		a.header.Set(verify.ReceiptHeader, encoded)
	}
	a.body = bytes.Replace(a.body, []byte(a.receipt.Base64()), []byte(encoded), 1)
}

func (r *rig) last() answer { return r.answers[len(r.answers)-1] }

// flush logs the guard's records.
func (r *rig) flush() {
	batch := r.instance.Batch(r.log, uint64(10+len(r.answers)))
	batch.Records, r.unlogged = r.unlogged, nil
	r.batch = r.log.Add(batch, r.instance.Key)
	r.publishTo(r.logDir)
}

// wait moves every clock, and lets the witnesses cosign again.
func (r *rig) wait(d time.Duration) {
	r.log.Now = r.log.Now.Add(d)
	r.publishTo(r.logDir)
}

func requestFor(api *chat.API, stream bool, messages string) string {
	list := "messages"
	if api == chat.Responses {
		list = "input"
	}
	return fmt.Sprintf(`{"model":"model","stream":%v,%q:%s}`, stream, list, messages)
}

const question = `[{"role":"user","content":"Say: secret answer"}]`

func (r *rig) open(method, target, body string) *http.Response {
	req := testkit.Must(http.NewRequestWithContext(r.t.Context(), method, "http://provider.example"+target, strings.NewReader(body)))
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		r.t.Fatal(err)
	}
	return resp
}

func (r *rig) send(method, target, body string) answer {
	resp := r.open(method, target, body)
	defer resp.Body.Close()
	return answer{status: resp.StatusCode, header: resp.Header, body: testkit.Must(io.ReadAll(resp.Body))}
}

func (r *rig) askIn(api *chat.API, stream bool) answer {
	return r.send(http.MethodPost, api.Path, requestFor(api, stream, question))
}

func (r *rig) ask() answer { return r.askIn(chat.Completions, false) }

// refusal returns the code of the transport's own error, or "".
func (a answer) refusal() string {
	var body struct {
		Error struct {
			Code string `json:"code"`
		} `json:"error"`
	}
	if a.header.Get(verify.CheckHeader) != "refused" || json.Unmarshal(a.body, &body) != nil {
		return ""
	}
	return body.Error.Code
}

func (r *rig) expectRefusal(name, want string) answer {
	r.t.Helper()
	a := r.ask()
	if a.refusal() != want || (want == "") != (a.status == http.StatusOK) {
		r.t.Errorf("%s: got status %d and %s, want the refusal %q", name, a.status, a.body, want)
	}
	return a
}

func eachForm(t *testing.T, try func(t *testing.T, api *chat.API, stream bool)) {
	for _, api := range chat.APIs {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(api.Name, "/stream=", stream), func(t *testing.T) { try(t, api, stream) })
		}
	}
}
