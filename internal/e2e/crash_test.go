package e2e

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startDev(t, dir)
	early := s.ask(t, "Hello", false)
	old := early.files(t)
	old.prove(t, s.policyFile).exits(0)

	l := &load{receipts: []*entry.Receipt{early.receipt}}
	for i := range 4 {
		l.Go(func() { l.chat(s, i%2 == 0) })
	}
	l.submitTo(t, s, s.Ingest)
	eventually(t, "the load has filled a tile and a window", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.receipts) > 300 && len(l.accepted) > 300
	})
	s.signal(syscall.SIGKILL)
	l.Wait()
	killed := time.Now()
	if got := decode[report](audit(t, s.policyFile, "--json", "--log", s.path("log"))); got.Records == 0 || len(got.Findings) > 0 {
		t.Errorf("the folder as the crash left it gives %+v", got)
	}

	s = startDev(t, dir)
	old.verify(t, s.policyFile).exits(0)
	old.prove(t, s.policyFile).exits(0)
	old.verify(t, s.policyFile).exits(0)
	later := s.ask(t, "Hello again", true)
	s.prove(t, later)

	logged, recorded := loggedIn(s.entries(t))
	for _, id := range l.accepted {
		if !logged[id] {
			t.Errorf("entry %v was acknowledged, and is not in the log", id)
		}
	}
	var missing int
	for _, r := range l.receipts {
		if !recorded[r.Record.Commitment] {
			missing++
		}
	}
	t.Logf("%d entries acknowledged; %d receipts, %d of them without a record", len(l.accepted), len(l.receipts), missing)

	const window = 256
	got := wantAudit(s.auditPast(t, killed), 1, "unaccounted lost")
	if got.Findings[0].Instance != early.receipt.Instance || later.receipt.Instance == early.receipt.Instance {
		t.Errorf("instance %v is lost, and %v was killed", got.Findings[0].Instance, early.receipt.Instance)
	}
	if got.Unaccounted != window || missing > got.Unaccounted || got.Records != len(recorded) {
		t.Errorf("the audit has %d records and %d unaccounted; the log has %d records, and lacks those of %d receipts",
			got.Records, got.Unaccounted, len(recorded), missing)
	}
}

// loggedIn returns the identities of entries, and the commitments of their records.
func loggedIn(entries []*entry.Entry) (logged, recorded map[entry.Hash]bool) {
	logged, recorded = map[entry.Hash]bool{}, map[entry.Hash]bool{}
	for _, e := range entries {
		logged[e.ID] = true
		if batch, ok := e.Body.(*entry.Batch); ok {
			for _, r := range batch.Records {
				recorded[r.Commitment] = true
			}
		}
	}
	return logged, recorded
}

// A load keeps what a system promised its clients. Each client stops when its connection breaks.
type load struct {
	sync.WaitGroup
	mu       sync.Mutex
	receipts []*entry.Receipt
	accepted []entry.Hash
	streams  atomic.Int64
}

func (l *load) chat(s *system, stream bool) {
	for {
		x, err := s.send("Hello", stream)
		if errors.Is(err, errNoRoom) {
			time.Sleep(10 * time.Millisecond)
			continue
		} else if err != nil {
			return
		}
		l.mu.Lock()
		l.receipts = append(l.receipts, x.receipt)
		l.mu.Unlock()
	}
}

// submitTo keeps some entries always on their way into the log.
func (l *load) submitTo(t *testing.T, s *system, ingest string) {
	conn := testkit.Must(dial.Ingest(ingest))
	stream, err := rollcallv1.NewIngestServiceClient(conn).Submit(bounded(t))
	check(t, err)
	next := s.nonces(t.Context())
	l.streams.Add(1)
	l.Go(func() {
		defer l.streams.Add(-1)
		defer conn.Close()
		var sent []entry.Hash
		send := func() {
			e := next()
			// Recv reports a broken stream, after the answers that came before.
			_ = stream.Send(&rollcallv1.SubmitRequest{Tag: uint64(len(sent)), Entry: e.Leaf})
			sent = append(sent, e.ID)
		}
		for range 32 {
			send()
		}
		for answer, err := stream.Recv(); err == nil; answer, err = stream.Recv() {
			if answer.GetAccepted() != nil {
				l.mu.Lock()
				l.accepted = append(l.accepted, sent[answer.GetTag()])
				l.mu.Unlock()
				send()
			}
		}
	})
}

func TestSecondWriterIsRefused(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	before := string(read(t, s.path("endpoints.json"))) + string(read(t, s.policyFile))

	rollcall(t, "dev", "--dir", s.dir).exits(2).complains("in use by another Rollcall process")
	key := testkit.Must(keyfile.Load(s.path("keys", "provider.key"))).VerifierKey
	config := save(t, "serve.yaml", fmt.Sprintf(`version: 1
dir: %q
key: %q
log_policy: %q
http: 127.0.0.1:0
grpc: 127.0.0.1:0
services: [{name: chat.example, providers: [%[4]s]}]
verifiers: [%[4]s]
`, s.dir, s.path("keys", "log.key"), s.path("log.policy"), key))
	rollcall(t, "serve", "--config", config).exits(2).complains("another writer")

	if after := string(read(t, s.path("endpoints.json"))) + string(read(t, s.policyFile)); after != before {
		t.Errorf("the refused processes changed the files to:\n%s", after)
	}
	s.prove(t, s.ask(t, "Still there?", false))
}
