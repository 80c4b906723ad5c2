package watch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// With a grace of 10 s, an absence shows about four ticks after it begins, and is an incident six later.
const (
	tick = 5 * time.Second
	hold = 6 * tick
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site serves files on loopback, as a log, a witness or a monitor does.
type site struct {
	url   string
	mu    sync.Mutex
	files map[string][]byte
	down  bool
}

func newSite(t *testing.T) *site {
	s := &site{files: map[string][]byte{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if data, ok := s.files[r.URL.Path[1:]]; s.down {
			w.WriteHeader(http.StatusBadGateway)
		} else if ok {
			_, _ = w.Write(data)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *site) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *site) add(files map[string][]byte) { s.edit(func() { maps.Copy(s.files, files) }) }
func (s *site) setDown(down bool)           { s.edit(func() { s.down = down }) }

func (s *site) vouch(checkpoint []byte) {
	s.add(map[string][]byte{fmt.Sprintf("%x/checkpoint", sha256.Sum256([]byte(testkit.Origin))): checkpoint})
}

type guard struct {
	*testkit.Instance
	admitted uint64
	// silent stops it answering, and held are tickets whose records its host keeps back.
	silent bool
	held   []uint64
}

// A world is a deployment and a monitor of it, whose steps and clock the test drives.
type world struct {
	*testing.T
	log           *testkit.Log
	provider      *testkit.Provider
	declaration   *entry.Entry
	guards        []*guard
	site          *site
	witness, peer *site
	config        Config
	monitor       *Monitor
	watch         *Log
	now           time.Time

	// frozen stops the log from publishing, and ingest stands in for its taking a nonce.
	frozen bool
	ingest func(leaf []byte) (*entry.Inclusion, error)
	// restless restarts the monitor before every poll, and at work runs on each reading of its clock.
	restless bool
	atWork   func()
	told     map[string]bool
}

func newWorld(t *testing.T, configure ...func(*LogConfig)) *world {
	w := &world{T: t, log: testkit.NewLog(3), provider: testkit.NewProvider("provider.example", "chat.example"),
		site: newSite(t), witness: newSite(t), peer: newSite(t), told: map[string]bool{}, atWork: func() {}}
	w.now, w.ingest = w.log.Now, w.include
	w.declaration = w.log.Add(w.provider.Declaration(w.log), w.provider.Key)
	w.boot()

	p := w.log.Trust(w.provider)
	p.URL, p.Ingest, p.Rulers = w.site.url, strings.TrimPrefix(w.site.url, "http://"), p.Verifiers
	first := w.log.Witnesses[0].WitnessKey
	p.Logs[0].Value = testkit.Must(policy.ParseLog([]byte(strings.Replace(string(w.log.Policy.Marshal()), first, first+" "+w.witness.url, 1))))
	w.config = Config{Dir: t.TempDir(), Now: func() time.Time { w.atWork(); return w.now }, Logs: []LogConfig{
		{Name: "log", Policy: p, Key: testkit.Must(keyfile.Load(testkit.Verifier.Save(t))), Every: tick, Poll: tick, Hold: hold, Peers: []string{w.peer.url}}}}
	for _, change := range configure {
		change(&w.config.Logs[0])
	}
	w.restart()
	t.Cleanup(func() { w.monitor.Close() })
	w.publish()
	w.run(8)
	return w
}

// each runs a test with a monitor that stays up, and with one that forgets all but its folder before every poll.
func each(t *testing.T, test func(*world), configure ...func(*LogConfig)) {
	t.Parallel()
	for name, restless := range map[string]bool{"steady": false, "restarting": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, configure...)
			w.restless = restless
			test(w)
		})
	}
}

func (w *world) policy() *policy.Policy { return w.config.Logs[0].Policy }

func (w *world) restart() {
	if w.monitor != nil {
		check(w.T, w.monitor.Close())
	}
	w.monitor = testkit.Must(Open(w.config))
	w.watch = w.monitor.Logs()[0]
	w.watch.submit = func(_ context.Context, leaf []byte) (*entry.Inclusion, error) { return w.ingest(leaf) }
}

func (w *world) include(leaf []byte) (*entry.Inclusion, error) {
	index := w.log.Append(leaf)
	return w.log.Inclusion(index, index+1, w.log.Checkpoint()), nil
}

func unavailable([]byte) (*entry.Inclusion, error) { return nil, log.ErrUnreachable }

func (w *world) boot() *guard {
	g := &guard{Instance: w.provider.Enrol(w.log, w.declaration)}
	w.guards = append(w.guards, g)
	return g
}

// retire ends a guard as a shutdown does.
func (w *world) retire(g *guard) {
	final := g.Batch(w.log, g.admitted)
	final.Final, g.silent = true, true
	w.log.Add(final, g.Key)
}

// withhold has a guard serve some requests whose records do not reach the log.
func (g *guard) withhold(n int) {
	for range n {
		g.held = append(g.held, g.admitted)
		g.admitted++
	}
}

func (w *world) release(g *guard) {
	w.log.Add(g.Batch(w.log, g.admitted, g.held...), g.Key)
	g.held = nil
}

func (w *world) publish() {
	if !w.frozen {
		w.site.add(w.log.Files())
	}
}

// pass lets time go by without the monitor.
func (w *world) pass(d time.Duration) { w.now, w.log.Now = w.now.Add(d), w.log.Now.Add(d) }

func (w *world) answer() {
	for _, g := range w.guards {
		if !g.silent {
			w.log.Add(g.Batch(w.log, g.admitted+1, g.admitted), g.Key)
			g.admitted++
		}
	}
}

func (w *world) run(ticks int) {
	w.Helper()
	for range ticks {
		w.pass(tick)
		w.publish()
		if w.config.Logs[0].Key != nil {
			check(w.T, w.watch.callRoll(w.Context()))
		}
		w.answer()
		w.publish()
		w.poll()
	}
}

func (w *world) poll() (more bool) {
	w.Helper()
	if w.restless {
		w.restart()
	}
	w.watch.askOthers(w.Context())
	w.watch.fetchAnchors(w.Context())
	more, err := w.watch.poll(w.Context())
	check(w.T, err)
	check(w.T, w.watch.keepExhibits(w.Context()))
	return more
}

func (w *world) snapshot() Snapshot { return testkit.Must(w.watch.Snapshot()) }

// alerts wants exactly these since the last call: a code for an incident, and "-code" for its cure.
func (w *world) alerts(want ...string) (fresh []alert.Incident) {
	w.Helper()
	s := w.snapshot()
	var got []string
	for _, incident := range s.Incidents {
		if !w.told[incident.ID] {
			w.told[incident.ID], got, fresh = true, append(got, incident.Code), append(fresh, incident)
		}
		if !incident.Resolved.IsZero() && !w.told["-"+incident.ID] {
			w.told["-"+incident.ID], got, fresh = true, append(got, "-"+incident.Code), append(fresh, incident)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) || s.Counts.Waiting != uint64(len(w.told)) {
		w.Fatalf("got the alerts %q, want %q; %d are queued in all, of %d: %+v", got, want, s.Counts.Waiting, len(w.told), fresh)
	}
	return fresh
}

func (w *world) is(want Condition, phrases ...string) {
	w.Helper()
	if s := w.snapshot(); s.Condition != want {
		w.Fatalf("the log is %s, want %s: %s", s.Condition, want, s.Message)
	} else {
		w.says(s.Message, phrases...)
	}
}

func (w *world) says(message string, phrases ...string) {
	w.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(message, phrase) {
			w.Errorf("%q does not say %q", message, phrase)
		}
	}
}

// fork returns a history that shares the log's first entries, and goes its own way up to size.
func (w *world) fork(shared, size int) *testkit.Log {
	other := testkit.NewLog(3)
	other.Now = w.log.Now
	for _, leaf := range w.log.Leaves[:shared] {
		other.Append(leaf)
	}
	for len(other.Leaves) < size {
		other.Add(other.Nonce(), testkit.NewKey("stranger.example"))
	}
	return other
}

func (w *world) get(path string) (status int, body []byte) {
	recorder := httptest.NewRecorder()
	w.monitor.Handler(nil).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
	return recorder.Code, recorder.Body.Bytes()
}
