package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/client"
	"github.com/transparency-dev/tessera/fsck"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/policy"
)

// A place is empty storage for one log. Each call connects another front end to it. A folder has none.
type place func(context.Context) (storage.Backend, error)

// A site is a world whose log is in a place.
type site struct {
	*world
	place    place
	warnings lockedText

	mu sync.Mutex
	// signed has every head that any front end has put its key to.
	signed map[entry.Head]bool
}

func newSite(t *testing.T, p place) *site {
	s := &site{world: newWorld(t), place: p, signed: map[entry.Head]bool{}}
	s.cfg.Signer, s.cfg.Logger = watchedSigner{s.key.Signer, s}, slog.New(slog.NewTextHandler(&s.warnings, nil))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.warnings.String())
		}
	})
	return s
}

type watchedSigner struct {
	note.Signer
	site *site
}

func (w watchedSigner) Sign(text []byte) ([]byte, error) {
	signed := testkit.Must(note.Sign(&note.Note{Text: string(text)}, w.Signer))
	w.site.mu.Lock()
	defer w.site.mu.Unlock()
	w.site.signed[testkit.Must(w.site.cfg.Policy.OpenSigned(signed)).Head] = true
	return w.Signer.Sign(text)
}

type lockedText struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// A frontEnd is an open log, served on loopback.
type frontEnd struct {
	*Log
	url string
}

func (s *site) try(cfg Config) (f frontEnd, err error) {
	if s.place != nil {
		if cfg.Storage, err = s.place(s.ctx); err != nil {
			return f, err
		}
	}
	if f.Log, err = Open(s.ctx, cfg); err != nil {
		return f, err
	}
	server := httptest.NewServer(f.Handler())
	s.Cleanup(func() { server.Close(); f.Close() })
	f.url = server.URL
	return f, nil
}

func (s *site) start() frontEnd {
	s.Helper()
	f, err := s.try(s.cfg)
	s.check(err)
	return f
}

func (s *site) stop(f frontEnd) {
	s.Helper()
	s.check(errors.Join(f.Close(), f.Err()))
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		if s.ctx.Err() != nil {
			s.Fatalf("waited in vain until %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (s *site) eachWitness(do func(*testWitness)) {
	for _, w := range s.witnesses {
		do(w)
	}
}

func (s *site) checkpoint(url string) (*policy.Checkpoint, error) {
	signed, err := log.ReadCheckpoint(s.ctx, testkit.Must(log.NewSource(url)))
	if err != nil {
		return nil, err
	}
	return s.cfg.Policy.Open(signed)
}

// fsck has Tessera's own checker read a log.
func (s *site) fsck(url string) {
	s.Helper()
	hashBundle := func(data []byte) (hashes [][]byte, err error) {
		var bundle api.EntryBundle
		err = bundle.UnmarshalText(data)
		for _, leaf := range bundle.Entries {
			hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(leaf))
		}
		return hashes, err
	}
	fetcher := testkit.Must(client.NewHTTPFetcher(testkit.Must(http.NewRequestWithContext(s.ctx, http.MethodGet, url+"/", nil)).URL, nil))
	s.check(fsck.New(testkit.Origin, testkit.Must(note.NewVerifier(s.key.VerifierKey)), fetcher, hashBundle, fsck.Opts{N: 2}).Check(s.ctx))
}

// wantOneHistory holds every signature that the log's key has made against the log.
func (s *site) wantOneHistory(f frontEnd) {
	s.Helper()
	s.mu.Lock()
	heads := slices.Collect(maps.Keys(s.signed))
	s.mu.Unlock()
	for _, head := range heads {
		if root, err := s.covering(f, head.Size).Tree.RootAt(s.ctx, head.Size); err != nil || root != head.Root {
			s.Fatalf("a head of size %d was signed that is no prefix of the log: %v", head.Size, err)
		}
	}
}

func (s *site) covering(f frontEnd, size uint64) (p *Published) {
	s.Helper()
	for p == nil || p.Checkpoint.Size < size {
		var err error
		p, err = f.Next(s.ctx, p)
		s.check(err)
	}
	return p
}

func (s *site) wantHeaders(url string, status int, contentType, caching string) {
	s.Helper()
	resp, err := http.Get(url)
	s.check(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	h := resp.Header
	if err != nil || resp.StatusCode != status || resp.ContentLength != int64(len(body)) || h.Get("Content-Type") != contentType || h.Get("Cache-Control") != caching {
		s.Errorf("%s: got %d and %v, with %v", url, resp.StatusCode, err, h)
	}
}

const plainText, binary = "text/plain; charset=utf-8", "application/octet-stream"

// conform runs what every back end must pass, and what every shared one must if newPlace gives places.
func conform(t *testing.T, newPlace func() place) {
	tests := map[string]func(*site){
		"grows across restarts":                growsAcrossRestarts,
		"takes the largest leaves":             takesTheLargestLeaves,
		"publishes on closing":                 publishesOnClosing,
		"serves only what is witnessed":        servesOnlyWhatIsWitnessed,
		"refuses another log":                  refusesAnotherLog,
		"stops if it is behind its witnesses":  func(s *site) { stopsBehindItsWitnesses(s, newPlace()) },
		"shared: front ends agree under load":  frontEndsAgreeUnderLoad,
		"shared: one finishes another's round": oneFinishesAnothersRound,
		"shared: a slow write does not land":   aSlowWriteDoesNotLand,
		"shared: an idle log stays fresh":      anIdleLogStaysFresh,
	}
	for name, test := range tests {
		if p := newPlace(); p != nil || !strings.HasPrefix(name, "shared") {
			t.Run(name, func(t *testing.T) { test(newSite(t, p)) })
		}
	}
}

func TestConformanceOfAFolder(t *testing.T) {
	t.Parallel()
	conform(t, func() place { return nil })
}

func inMemory(shared *testkit.Shared) place {
	return func(context.Context) (storage.Backend, error) { return shared.Connect(), nil }
}

func TestConformanceInMemory(t *testing.T) {
	t.Parallel()
	conform(t, func() place { return inMemory(testkit.NewShared()) })
}

func growsAcrossRestarts(s *site) {
	var before []string
	for _, size := range []int{0, 0, 1, 256, 257, maxAdds + 300} {
		f := s.start()
		if first := s.covering(f, 0); first.Checkpoint.Size != uint64(len(before)) {
			s.Fatalf("the first checkpoint has size %d, not %d", first.Checkpoint.Size, len(before))
		}
		s.add(f.Log, fmt.Sprint("towards ", size), size-len(before))
		s.await(f.Log, uint64(size), 3)
		leaves := s.audit(f.url)
		if len(leaves) != size || !slices.Equal(leaves[:len(before)], before) {
			s.Fatalf("size %d: the log has %d leaves, or has changed its old ones", size, len(leaves))
		}
		s.fsck(f.url)
		s.wantOneHistory(f)
		s.stop(f)
		before = leaves
	}
}

func takesTheLargestLeaves(s *site) {
	f := s.start()
	var want []string
	var waits []func() error
	// More than a full bundle, and than MySQL takes in one packet by default.
	for i := range 300 {
		leaf := fmt.Appendf(bytes.Repeat([]byte{0xff, 0}, entry.MaxSize/2-2), "%05d", i)
		want, waits = append(want, string(leaf)), append(waits, f.Add(s.ctx, leaf))
	}
	for _, wait := range waits {
		s.check(wait())
	}
	s.wantError(f.Add(s.ctx, make([]byte, entry.MaxSize+1))(), "over the limit")
	s.await(f.Log, 300, 2)
	if got := s.audit(f.url); len(got[0]) != entry.MaxSize || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		s.Fatal("the log has other leaves than were added")
	}
}

func publishesOnClosing(s *site) {
	f := s.start()
	s.add(f.Log, "last", 40)
	s.stop(f)
	s.eachWitness(func(w *testWitness) { w.inject(down) })
	if got := len(s.audit(s.start().url)); got != 40 {
		s.Fatalf("%d leaves were published", got)
	}
}

func servesOnlyWhatIsWitnessed(s *site) {
	s.eachWitness(func(w *testWitness) { w.inject(down) })
	f := s.start()
	s.wantHeaders(f.url+"/checkpoint", http.StatusServiceUnavailable, plainText, "no-store")
	s.eachWitness((*testWitness).heal)
	s.add(f.Log, "published", 258)
	s.await(f.Log, 258, 3)
	s.eachWitness(func(w *testWitness) { w.inject(down) })
	s.add(f.Log, "only stored", 1)
	s.eventually("the last leaf has its tile", func() bool { return f.Size() == 259 })

	s.wantHeaders(f.url+"/checkpoint", http.StatusOK, plainText, "no-store")
	for _, path := range []string{"0/000", "0/001.p/2", "1/000.p/1", "entries/000", "entries/001.p/2"} {
		s.wantHeaders(f.url+"/tile/"+path, http.StatusOK, binary, engine.CacheTiles)
	}
	for _, path := range []string{"/tile/0/001.p/3", "/tile/entries/001.p/3", "/tile/0/001", "/" + signedPath} {
		s.wantHeaders(f.url+path, http.StatusNotFound, plainText, "no-store")
	}
	if got := len(s.audit(f.url)); got != 258 {
		s.Fatalf("%d leaves are published", got)
	}
	s.eachWitness((*testWitness).heal)
	s.await(f.Log, 259, 2)
}

func refusesAnotherLog(s *site) {
	f := s.start()
	s.add(f.Log, "leaf", 3)
	s.stop(f)
	stranger, cfg := testkit.Must(keyfile.Generate(testkit.Origin)), s.cfg
	cfg.Signer, cfg.Policy = stranger.Signer, parsePolicy(strings.Replace(s.policy, s.key.VerifierKey, stranger.VerifierKey, 1))
	s.wantError(second(s.try(cfg)), "another log's")
	s.await(s.start().Log, 3, 2)
}

// An empty place is the oldest backup that there is.
func stopsBehindItsWitnesses(s *site, empty place) {
	f := s.start()
	s.add(f.Log, "leaf", 3)
	s.await(f.Log, 3, 3)
	s.stop(f)
	s.place, s.cfg.Dir = empty, s.TempDir()
	f = s.start()
	s.wantError(f.Add(s.ctx, []byte("would fork"))(), "behind its witnesses")
	s.awaitFatal(f.Log, "has cosigned size 3, and the log has only 0 entries")
}

// A load adds leaves through front ends, and reads their checkpoints in turn, until it is stopped.
type load struct {
	*site
	stopping context.CancelFunc
	workers  sync.WaitGroup

	mu           sync.Mutex
	acknowledged []string
	// moves counts how often the checkpoint was seen to grow.
	moves atomic.Int64
}

func (s *site) startLoad(frontEnds ...frontEnd) *load {
	ctx, cancel := context.WithCancel(s.ctx)
	l := &load{site: s, stopping: cancel}
	s.Cleanup(l.stop)
	for i := range 2 * len(frontEnds) {
		l.workers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				leaf := fmt.Sprint("worker ", i, " leaf ", n)
				if frontEnds[i/2].Add(ctx, []byte(leaf))() != nil {
					return
				}
				l.mu.Lock()
				l.acknowledged = append(l.acknowledged, leaf)
				l.mu.Unlock()
			}
		})
	}
	l.workers.Go(func() {
		var size uint64
		for i := 0; ctx.Err() == nil; i++ {
			time.Sleep(2 * time.Millisecond)
			switch c, err := s.checkpoint(frontEnds[i%len(frontEnds)].url); {
			case errors.Is(err, log.ErrUnreachable):
			case err != nil || c.Size < size:
				s.Errorf("after a checkpoint of size %d, a reader got %+v and %v", size, c, err)
				return
			case c.Size > size:
				size = c.Size
				l.moves.Add(1)
			}
		}
	})
	return l
}

func (l *load) stop() {
	l.stopping()
	l.workers.Wait()
}

func (l *load) awaitMoves(n int64) {
	l.Helper()
	n += l.moves.Load()
	l.eventually("the checkpoint has moved", func() bool { return l.moves.Load() >= n })
}

// finish checks that a front end comes to serve all that was acknowledged.
func (l *load) finish(f frontEnd) {
	l.Helper()
	l.stop()
	l.eventually("every acknowledged leaf is published", func() bool {
		l.check(f.Err())
		if _, err := l.checkpoint(f.url); err != nil {
			return false
		}
		logged := map[string]bool{}
		for _, leaf := range l.audit(f.url) {
			logged[leaf] = true
		}
		return !slices.ContainsFunc(l.acknowledged, func(leaf string) bool { return !logged[leaf] })
	})
	l.wantOneHistory(f)
}

func frontEndsAgreeUnderLoad(s *site) {
	// They start at once, on storage that has no tables yet.
	frontEnds, failures := make([]frontEnd, 3), make([]error, 3)
	var starting sync.WaitGroup
	for i := range frontEnds {
		starting.Go(func() { frontEnds[i], failures[i] = s.try(s.cfg) })
	}
	starting.Wait()
	s.check(errors.Join(failures...))
	l := s.startLoad(frontEnds...)
	l.awaitMoves(6)
	s.stop(frontEnds[0])
	l.awaitMoves(2)
	late := s.start()
	l.awaitMoves(2)
	for _, f := range []frontEnd{late, frontEnds[1], frontEnds[2]} {
		l.finish(f)
	}
	if strings.Contains(s.warnings.String(), "witness") {
		s.Error("a front end has blamed a witness for what another did")
	}
}

func oneFinishesAnothersRound(s *site) {
	// The first front end reaches the witnesses over a network that fails.
	var broken atomic.Bool
	text := s.policy
	for i, w := range s.cfg.Policy.Witnesses() {
		path := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if broken.Load() {
				down(rw, r)
			} else {
				s.witnesses[i].ServeHTTP(rw, r)
			}
		}))
		s.Cleanup(path.Close)
		text = strings.Replace(text, w.URL+"\n", path.URL+"\n", 1)
	}
	cfg := s.cfg
	cfg.Policy = parsePolicy(text)
	first := testkit.Must(s.try(cfg))
	s.await(first.Log, 0, 3)
	// The second is slow to sign, so the round will be the first's.
	cfg = s.cfg
	cfg.Interval = 3 * time.Second
	other := testkit.Must(s.try(cfg))
	s.await(other.Log, 0, 2)

	broken.Store(true)
	s.add(first.Log, "leaf", 1)
	s.await(first.Log, 1, 2)
	s.await(other.Log, 1, 2)
	s.wantOneHistory(other)
}

// A hesitant back end stops between reading the checkpoint and replacing it.
type hesitant struct {
	storage.Backend
	armed            atomic.Bool
	stopped, release chan struct{}
}

func (h *hesitant) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	return h.Backend.Update(ctx, path, func(old []byte) ([]byte, error) {
		data, err := change(old)
		if path == "checkpoint" && data != nil && h.armed.CompareAndSwap(true, false) {
			close(h.stopped)
			select {
			case <-h.release:
			case <-ctx.Done():
			}
		}
		return data, err
	})
}

func aSlowWriteDoesNotLand(s *site) {
	h := &hesitant{Backend: testkit.Must(s.place(s.ctx)), stopped: make(chan struct{}), release: make(chan struct{})}
	usual := s.place
	s.place = func(context.Context) (storage.Backend, error) { return h, nil }
	slow := s.start()
	s.await(slow.Log, 0, 3)
	h.armed.Store(true)
	s.add(slow.Log, "first", 1)
	s.eventually("the slow one is about to write", func() bool { return isClosed(h.stopped) })

	s.place = usual
	other := s.start()
	s.add(other.Log, "second", 1)
	s.await(other.Log, 2, 3)
	s.eachWitness(func(w *testWitness) { w.inject(down) }) // so that nobody can repair the damage
	close(h.release)
	s.await(slow.Log, 2, 2)
	for _, f := range []frontEnd{slow, other} {
		if c, err := s.checkpoint(f.url); err != nil || c.Size != 2 || f.Err() != nil {
			s.Fatalf("got %+v, %v and %v", c, err, f.Err())
		}
	}
}

func anIdleLogStaysFresh(s *site) {
	s.cfg.Refresh = 200 * time.Millisecond
	one, other := s.start(), s.start()
	for _, leaving := range []frontEnd{one, other} {
		first := s.await(other.Log, 0, 2).Checkpoint
		s.eventually("the checkpoint is cosigned again", func() bool { return s.await(other.Log, 0, 2).Checkpoint.Time.After(first.Time) })
		s.stop(leaving)
	}
}
