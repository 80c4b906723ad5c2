package ingest

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log/server"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/policy"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
	"github.com/rollcall-log/rollcall/witness"
)

var (
	provider     = testkit.NewKey("provider")
	verifier     = testkit.NewKey("verifier")
	enrolmentKey = testkit.NewKey("enrolment")
	instanceKey  = testkit.NewKey("instance")
	stranger     = testkit.NewKey("stranger")
)

// A node is a log and its ingest service, run from the key and policy in a folder.
type node struct {
	log     *server.Log
	service *Service
	grpc    *grpc.Server
	address string
}

func startNode(dir string, change func(*Config)) *node { return startNodeOn(nil, dir, change) }

func startNodeOn(shared storage.Backend, dir string, change func(*Config)) *node {
	ctx, trusted := context.Background(), testkit.Must(policy.LoadLog(filepath.Join(dir, "policy")))
	n := &node{grpc: grpc.NewServer()}
	n.log = testkit.Must(server.Open(ctx, server.Config{
		Dir: filepath.Join(dir, "log"), Signer: testkit.Must(keyfile.Load(filepath.Join(dir, "key"))).Signer,
		Storage: shared, Policy: trusted, Interval: 5 * time.Millisecond,
	}))
	cfg := Config{
		Log: n.log, Policy: trusted, IndexDir: filepath.Join(dir, "index"),
		Providers: map[string][]entry.PublicKey{"chat": {provider.Public}, "other": {stranger.Public}},
		Verifiers: []entry.PublicKey{verifier.Public},
	}
	if change != nil {
		change(&cfg)
	}
	n.service = testkit.Must(Open(ctx, cfg))
	n.service.Register(n.grpc)
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	n.address = listener.Addr().String()
	go func() { _ = n.grpc.Serve(listener) }()
	return n
}

func (n *node) stop() {
	n.service.Close()
	n.grpc.Stop()
	n.log.Close()
}

// A world is a node with one real witness, and a connection to it.
type world struct {
	*testing.T
	*node
	ctx         context.Context
	dir         string
	policy      *policy.Log
	logKey      testkit.Key
	witnessKey  testkit.Key
	witnessDown atomic.Bool
	conn        *grpc.ClientConn
	rpc         pb.IngestServiceClient
}

// newWorld has no node yet.
func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	w := &world{T: t, ctx: ctx, dir: t.TempDir()}
	logKey, witnessKey := testkit.Must(keyfile.Generate(testkit.Origin)), testkit.Must(keyfile.Generate("witness.example"))
	w.logKey, w.witnessKey = forger(logKey), forger(witnessKey)
	logs := testkit.Must(policy.ParseLog([]byte("log " + logKey.VerifierKey + "\nquorum none\n")))
	honest := testkit.Must(witness.Open(witness.Config{Dir: t.TempDir(), Signer: witnessKey.Cosigner, Logs: logs}))
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if w.witnessDown.Load() {
			rw.WriteHeader(http.StatusServiceUnavailable)
		} else {
			honest.ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(func() { front.Close(); honest.Close() })
	text := fmt.Appendf(nil, "log %s\nwitness w %s %s\nquorum w\n", logKey.VerifierKey, witnessKey.WitnessKey, front.URL)
	w.policy = testkit.Must(policy.ParseLog(text))
	w.check(os.WriteFile(filepath.Join(w.dir, "policy"), text, 0o600))
	w.check(logKey.Save(filepath.Join(w.dir, "key")))
	return w
}

// forger returns a key in the form that signs checkpoints at any time.
func forger(k *keyfile.Key) testkit.Key {
	return testkit.Key{Name: k.Name, Private: k.Private, VerifierKey: k.VerifierKey, WitnessKey: k.WitnessKey}
}

func readyWorld(t *testing.T) *world {
	w := newWorld(t)
	w.restart(nil)
	return w
}

func (w *world) start(change func(*Config)) {
	w.node = startNode(w.dir, change)
	w.Cleanup(w.stop)
	w.dial(w.address)
}

func (w *world) dial(address string) {
	// A fixed window lets a test fill it.
	conn := testkit.Must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(1<<16)))
	w.Cleanup(func() { conn.Close() })
	w.conn, w.rpc = conn, pb.NewIngestServiceClient(conn)
}

func (w *world) restart(change func(*Config)) {
	w.Helper()
	if w.node != nil {
		w.stop()
	}
	w.start(change)
	w.awaitReady()
}

func (w *world) awaitReady() {
	w.Helper()
	select {
	case <-w.service.Ready():
	case <-w.service.Done():
		w.Fatal(w.service.Err())
	case <-w.ctx.Done():
		w.Fatal("the service did not get ready")
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// verify checks a proof under the policy, and returns its index.
func (w *world) verify(proof *entry.Inclusion) uint64 {
	w.Helper()
	checkpoint, err := w.policy.Open(proof.Checkpoint)
	w.check(err)
	w.check(proof.Verify(checkpoint.Head))
	return proof.Index
}

func (w *world) submit(e *entry.Entry) uint64 {
	w.Helper()
	proof, err := client.New(w.conn).Submit(w.ctx, e.Leaf)
	w.check(err)
	return w.verify(proof)
}

// smuggle appends leaves behind the service's back, and waits until it has read them.
func (w *world) smuggle(leaves ...[]byte) {
	w.Helper()
	for _, leaf := range leaves {
		w.check(w.log.Add(w.ctx, leaf)())
	}
	w.check(second(w.service.covering(w.ctx, w.log.Size()-1)))
}

func (w *world) wantSize(want uint64) {
	w.Helper()
	if got := w.log.Size(); got != want {
		w.Fatalf("the log has %d leaves, want %d", got, want)
	}
}

// checkpoint returns the empty log's checkpoint, cosigned some time ago.
func (w *world) checkpoint(age time.Duration) []byte {
	return w.witnessKey.Cosign(w.logKey.SignCheckpoint(testkit.NewLog(1).Head()), time.Now().Add(-age))
}

// enrol logs a declaration and an enrolment.
func (w *world) enrol() (declared, enrolled *entry.Entry) {
	w.Helper()
	declared = sign(declaration("chat"), provider)
	enrolled = sign(enrolment(declared.ID, w.checkpoint(0)), instanceKey, enrolmentKey)
	w.submit(declared)
	w.submit(enrolled)
	return declared, enrolled
}

func sign(body entry.Body, keys ...testkit.Key) *entry.Entry {
	var private []ed25519.PrivateKey
	for _, k := range keys {
		private = append(private, k.Private)
	}
	return testkit.Must(entry.Sign(testkit.Origin, body, private...))
}

func declaration(service string) *entry.Declaration {
	return &entry.Declaration{
		Service: service, Expiry: time.Unix(1, 0), EnrolmentKey: enrolmentKey.Public,
		Window: 1, LongestRequest: time.Second, AnswerInterval: time.Second, Lifetime: time.Second,
	}
}

func enrolment(declaration entry.Hash, checkpoint []byte) *entry.Enrolment {
	return &entry.Enrolment{Declaration: declaration, Checkpoint: checkpoint, Platform: "SIMULATED"}
}

func batch(instance entry.Hash, number uint64, tickets ...uint64) *entry.Batch {
	b := &entry.Batch{Instance: instance, Number: number}
	for _, ticket := range tickets {
		b.Records = append(b.Records, entry.Record{Ticket: ticket, Kind: entry.Inference, Outcome: entry.Served})
		b.Admitted = ticket + 1
	}
	return b
}

// numbered returns a distinct entry that the provider may log.
func numbered(n uint64) *entry.Entry {
	return sign(&entry.Standalone{Service: "chat", System: "test", Platform: "SIMULATED", Evidence: number(n)}, provider)
}

// forged returns the entry with a broken signature, and the same identity.
func forged(e *entry.Entry) []byte {
	leaf := bytes.Clone(e.Leaf)
	leaf[len(leaf)-9] ^= 1
	return leaf
}

func second[T any](_ T, err error) error { return err }
