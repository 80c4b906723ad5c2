package guard_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	apiKey = "sk-not-for-logs"
	// stall is the prompt that the model never answers.
	stall = "take your time"
)

// A system is one guard with a real log, witnesses and model.
type system struct {
	*local.System
	t   *testing.T
	ctx context.Context
	// output is what every part logs, at every level.
	output lockedBuffer
	// asked gets a value for each request that reaches the model.
	asked chan struct{}
	// model, if set before the guard starts, replaces the canned one.
	model http.HandlerFunc
	// withhold turns the log's proofs into mere acknowledgements, and withheld gets a value for each.
	withhold atomic.Bool
	withheld chan struct{}

	keys     string
	config   *guard.Config
	declared *guard.Declared
	env      guard.Environment
	guard    *guard.Guard
	url      string
	stop     func()
	served   chan error
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

// newSystem declares a configuration with extra keys. The guard is not started yet.
func newSystem(t *testing.T, extra string) *system {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	s := &system{t: t, ctx: ctx, asked: make(chan struct{}, 100), withheld: make(chan struct{}, 100), served: make(chan error, 1)}
	s.System = testkit.Must(local.Start(ctx, local.Options{Dir: t.TempDir(), Epoch: time.Hour, Grace: time.Minute, LoggingDelay: time.Second,
		Logger: slog.New(slog.NewTextHandler(&s.output, &slog.HandlerOptions{Level: slog.LevelDebug}))}))
	t.Cleanup(func() { check(t, s.Close()) })
	model := httptest.NewServer(http.HandlerFunc(s.serveModel))
	t.Cleanup(model.Close)

	s.keys = strings.NewReplacer("enrolment.key", "keys/enrolment.key", "http://127.0.0.1:8070", model.URL,
		"127.0.0.1:8081", s.IngestAddress).Replace(requiredKeys)
	s.reconfigure(extra)
	return s
}

func (s *system) reconfigure(extra string) {
	s.config = testkit.Must(folder(s.Dir).load(s.keys + extra))
	s.declareAs("provider")
}

func (s *system) serveModel(w http.ResponseWriter, r *http.Request) {
	if s.model != nil {
		s.model(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	s.asked <- struct{}{}
	if bytes.Contains(body, []byte(stall)) {
		<-r.Context().Done()
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	canned.Handler().ServeHTTP(w, r)
}

func (s *system) declareAs(keyName string) {
	key := testkit.Must(keyfile.Load(s.Path("keys", keyName+".key")))
	s.declared = testkit.Must(s.config.Declare(key.Private, 1, time.Now().Add(time.Hour)))
}

func (s *system) start() {
	conn := testkit.Must(dial.Ingest(s.IngestAddress, grpc.WithStreamInterceptor(s.intercept)))
	s.env.TEE, s.env.Ingest, s.env.Logger = simulated.TEE{Measurement: local.Measurement}, conn, s.Logger
	s.guard = testkit.Must(guard.New(s.config, s.declared, s.env))
	l := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(s.ctx)
	s.url, s.stop = "http://"+l.Addr().String(), stop
	var running sync.WaitGroup
	running.Go(func() { s.served <- s.guard.Serve(ctx, l) })
	s.t.Cleanup(func() { stop(); running.Wait(); conn.Close() })
}

func serving(t *testing.T, extra string) *system {
	s := newSystem(t, extra)
	s.start()
	await(s, s.guard.Ready())
	return s
}

func (s *system) intercept(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return withholdingStream{stream, s}, err
}

type withholdingStream struct {
	grpc.ClientStream
	system *system
}

func (w withholdingStream) RecvMsg(m any) error {
	err := w.ClientStream.RecvMsg(m)
	if answer, ok := m.(*rollcallv1.SubmitResponse); ok && answer.GetIncluded() != nil && w.system.withhold.Load() {
		answer.Answer = &rollcallv1.SubmitResponse_Accepted{Accepted: &rollcallv1.Accepted{}}
		w.system.withheld <- struct{}{}
	}
	return err
}

func await[T any](s *system, c <-chan T) (v T) {
	s.t.Helper()
	select {
	case v = <-c:
	case <-s.ctx.Done():
		s.t.Fatal("timed out")
	}
	return v
}

// A reply has status 0 if the connection was dropped.
type reply struct {
	status  int
	receipt *entry.Receipt
}

// send delivers its reply as soon as the headers arrive.
func (s *system) send(prompt string) <-chan reply {
	body := fmt.Sprintf(`{"model":"canned","messages":[{"role":"user","content":%q}]}`, prompt)
	req := testkit.Must(http.NewRequestWithContext(s.ctx, http.MethodPost, s.url+"/v1/chat/completions", strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+apiKey)
	req.Close = true
	replies := make(chan reply, 1)
	go func() {
		var r reply
		if resp, err := http.DefaultClient.Do(req); err == nil {
			defer resp.Body.Close()
			r.status = resp.StatusCode
			r.receipt, _ = verify.ReadReceipt([]byte(resp.Header.Get(verify.ReceiptHeader)))
		}
		replies <- r
	}()
	return replies
}

func (s *system) expect(replies <-chan reply, status int) *entry.Receipt {
	s.t.Helper()
	r := await(s, replies)
	if r.status != status {
		s.t.Fatalf("got status %d, want %d", r.status, status)
	}
	return r.receipt
}

func (s *system) entries() (all []*entry.Entry) {
	source := testkit.Must(log.NewSource(s.LogURL))
	c := testkit.Must(s.Policy.Open(testkit.Must(log.ReadCheckpoint(s.ctx, source))))
	if c.Size == 0 {
		return nil
	}
	for _, leaf := range testkit.Must(log.NewTree(source, c.Head).Bundle(s.ctx, 0)) {
		all = append(all, testkit.Must(entry.Parse(s.Policy.Origin, leaf)))
	}
	return all
}

// logged stops the guard, and returns the records in the log. It fails unless a final batch counts exactly those.
func (s *system) logged() (records []entry.Record) {
	s.t.Helper()
	s.stop()
	check(s.t, await(s, s.served))
	var final *entry.Batch
	for _, e := range s.entries() {
		if b, ok := e.Body.(*entry.Batch); ok {
			if records = append(records, b.Records...); b.Final {
				final = b
			}
		}
	}
	if final == nil || final.Admitted != uint64(len(records)) {
		s.t.Fatalf("the log has %d records, and the final batch %+v", len(records), final)
	}
	return records
}
