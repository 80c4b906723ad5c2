package e2e

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// A fleet is two guards behind a load balancer, and a "rollcall client" in front of that.
type fleet struct {
	*localProxy
	system   *local.System
	requests atomic.Int64
}

func eachFleet(t *testing.T, test func(*testing.T, *fleet)) {
	for name, keys := range map[string]object{"hold": {}, "spans": {"streaming": "spans", "hold_back": 12, "span": 4}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, startFleet(t, keys))
		})
	}
}

func startFleet(t *testing.T, keys object) *fleet {
	f := new(fleet)
	f.system = testkit.Must(local.Start(t.Context(), local.Options{Dir: t.TempDir(), Epoch: time.Hour, Grace: time.Minute,
		LoggingDelay: time.Second, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = f.system.Close() })
	declared := testkit.Must(f.system.Declare(t.Context(), local.Deployment{Deny: []string{"swordfish"}, Window: 256,
		LongestRequest: 30 * time.Second, AnswerInterval: time.Second, Drain: 30 * time.Second, More: keys}))
	var guards []*url.URL
	for range 2 {
		g := testkit.Must(f.system.StartGuard(declared, local.Host{}))
		check(t, g.Enrolled(t.Context()))
		guards = append(guards, testkit.Must(url.Parse(g.URL)))
	}
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		turn := f.requests.Load()
		if r.In.Method == http.MethodPost {
			turn = f.requests.Add(1)
		}
		r.SetURL(guards[turn%2])
	}})
	t.Cleanup(balancer.Close)

	f.localProxy = startLocalProxy(t, &system{policyFile: f.system.Path("policy.yaml"), endpoints: endpoints{Guard: balancer.URL}}, t.TempDir())
	return f
}

// accountsFor checks that the SDKs retried nothing, that both guards served, and that each request left a proof.
func (f *fleet) accountsFor(served, blocked int) {
	t := f.t
	t.Helper()
	if got := f.requests.Load(); got != int64(served+blocked) {
		t.Fatalf("%d requests reached the provider, want %d", got, served+blocked)
	}
	var files []string
	eventually(t, "every receipt has its proof", func() bool {
		files = testkit.Must(filepath.Glob(filepath.Join(f.dir, "*.json")))
		return len(files) == served+blocked
	})
	f.signal(syscall.SIGTERM).exits(0)
	outcomes, instances := map[entry.Outcome]int{}, map[entry.Hash]bool{}
	for _, file := range files {
		r, err := verify.Check(f.system.Policy, testkit.Must(entry.ParseProof(read(t, file))), verify.Bodies{})
		check(t, err)
		outcomes[r.Record.Outcome]++
		instances[r.Record.Instance] = true
	}
	if outcomes[entry.Served] != served || outcomes[entry.Blocked] != blocked || len(instances) != 2 {
		t.Errorf("the proofs show %v from %d guards", outcomes, len(instances))
	}
}
