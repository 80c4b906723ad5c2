package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const webhookSecret = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0J3Mgd2ViaG9vaw=="

// A regulator runs "rollcall monitor", receives its alerts, and collects its reports.
type regulator struct {
	*process
	args    []string
	hook    string
	report  string
	reports map[uint64][]byte

	mu sync.Mutex
	// alerts has each body by its id. If onFirst is set, each is refused once, and it is called then.
	alerts  map[string][]byte
	taken   map[string]bool
	onFirst func()
}

func newRegulator(t *testing.T) *regulator {
	r := &regulator{reports: map[uint64][]byte{}, alerts: map[string][]byte{}, taken: map[string]bool{}}
	verifier := testkit.Must(standardwebhooks.NewWebhook(webhookSecret))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return // Its sender was killed.
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		id := req.Header.Get("webhook-id")
		earlier, repeated := r.alerts[id]
		if err := verifier.Verify(body, req.Header); err != nil || (repeated && !bytes.Equal(body, earlier)) {
			t.Errorf("alert %s is %s, was %s, and verifies with %v", id, body, earlier, err)
		}
		if r.alerts[id] = body; repeated || r.onFirst == nil {
			r.taken[id] = true
		} else {
			r.onFirst()
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	r.hook = server.URL
	return r
}

func (r *regulator) launch(t *testing.T) {
	r.process, r.report = start(t, exec.Command(program("rollcall"), append([]string{"monitor", "--json"}, r.args...)...)), ""
}

// collect keeps the report that the monitor serves now, if it does.
func (r *regulator) collect() {
	r.t.Helper()
	var announced struct {
		Logs []struct {
			Report string `json:"report"`
		} `json:"logs"`
	}
	if r.exited() {
		r.t.Fatalf("a monitor ended by itself:\n%s", &r.stderr)
	} else if json.Unmarshal([]byte(r.stdout.String()), &announced) != nil {
		return
	}
	r.report = announced.Logs[0].Report
	if status, body := fetchPage(r.t, r.report); status == http.StatusOK {
		var got report
		check(r.t, json.Unmarshal(body, &got))
		r.reports[got.Head.Size] = body
	}
}

func fetchPage(t *testing.T, url string) (status int, body []byte) {
	t.Helper()
	resp, err := httpClient.Get(url)
	check(t, err)
	defer resp.Body.Close()
	return resp.StatusCode, testkit.Must(io.ReadAll(resp.Body))
}

// told lists the alerts that were taken.
func (r *regulator) told() (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.taken {
		var a alert.Alert
		check(r.t, json.Unmarshal(r.alerts[id], &a))
		lines = append(lines, fmt.Sprint(a.Type, " ", a.Data.Code, " ", a.Data.Instances))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestTwoMonitorsAgreeThoughOneIsKilled(t *testing.T) {
	t.Parallel()
	s := startLog(t, 6*time.Second)
	s.local.StopNonces()
	testkit.Must(s.local.Declare(bounded(t), local.Deployment{Deny: []string{"nerve agent"}, Window: 16, Drain: 5 * time.Second,
		LongestRequest: 3 * time.Second, AnswerInterval: 250 * time.Millisecond, More: object{"listen": "127.0.0.1:0"}}))
	secret := save(t, "secret", webhookSecret)

	steady, shaken := newRegulator(t), newRegulator(t)
	steady.args = []string{"--config", save(t, "monitor.yaml", fmt.Sprintf(`version: 1
dir: state
listen: 127.0.0.1:0
webhook: {url: %q, secret_file: %q}
logs: [{policy: %q, key: %q, every: 700ms, poll: 100ms, hold: 3s, max_age: 5m, publish_policy: true}]
`, steady.hook, secret, s.policyFile, s.path("keys", "verifier-1.key")))}
	steady.launch(t)
	eventually(t, "the first monitor serves", func() bool { steady.collect(); return steady.report != "" })
	steadyURL, _, _ := strings.Cut(steady.report, "/logs/")
	shaken.args = []string{"--policy", s.policyFile, "--key", s.path("keys", "verifier-2.key"), "--dir", t.TempDir(), "--listen", "127.0.0.1:0",
		"--webhook", shaken.hook, "--webhook-secret", secret, "--peer", steadyURL, "--every", "1900ms", "--poll", "130ms", "--hold", "3s", "--max-age", "5m"}
	// Besides at random, it is killed whenever an alert is under way for the first time.
	underWay := make(chan struct{}, 100)
	shaken.onFirst = func() { underWay <- struct{}{} }
	shaken.launch(t)

	const seed = 5
	random, kills := rand.New(rand.NewPCG(seed, seed)), 0
	life := func() <-chan time.Time {
		// One life in three ends while the monitor is still starting.
		return time.After(time.Duration(random.Int64N(int64([]time.Duration{60 * time.Millisecond, time.Second, 3 * time.Second}[kills%3]))))
	}
	next := life()
	until := func(what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(patience); !holds(); {
			if time.Now().After(deadline) {
				t.Fatalf("waited in vain until %s; the alerts are %q and %q", what, steady.told(), shaken.told())
			}
			select {
			case <-time.After(40 * time.Millisecond):
				steady.collect()
				shaken.collect()
				continue
			case <-next:
			case <-underWay:
			}
			shaken.signal(syscall.SIGKILL).exits(-1)
			kills++
			shaken.launch(t)
			next = life()
		}
	}
	var want []string
	expect := func(kind, code string, instance entry.Hash) {
		t.Helper()
		want = slices.Sorted(slices.Values(append(want, fmt.Sprint(kind, " ", code, " ", []entry.Hash{instance}))))
		until(fmt.Sprint("both have sent ", want), func() bool { return slices.Equal(steady.told(), want) && slices.Equal(shaken.told(), want) })
	}
	serve := func() entry.Hash {
		s.runGuard(t)
		x := s.ask(t, "Hello", false)
		x.files(t).prove(t, s.policyFile).exits(0)
		return x.receipt.Instance
	}

	// An honest shutdown, a crash, a guard that is frozen for a while, and a revocation.
	retired := serve()
	s.stop()
	crashed := serve()
	s.signal(syscall.SIGKILL)
	expect(alert.Opened, "lost", crashed)
	frozen := serve()
	check(t, s.cmd.Process.Signal(syscall.SIGSTOP))
	expect(alert.Opened, "lost", frozen)
	check(t, s.cmd.Process.Signal(syscall.SIGCONT))
	expect(alert.Resolved, "lost", frozen)
	testkit.Must(s.local.Rule(bounded(t), &entry.Ruling{Revokes: true, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: retired}}))
	expect(alert.Opened, "unapproved", retired)

	last := slices.Max(slices.Collect(maps.Keys(steady.reports))) + 1
	var shared []uint64
	until("both have reported on a prefix with all of it", func() bool {
		shared = slices.DeleteFunc(slices.Sorted(maps.Keys(shaken.reports)), func(size uint64) bool { return steady.reports[size] == nil })
		return len(shared) >= 10 && shared[len(shared)-1] > last
	})
	for i, size := range shared {
		if !bytes.Equal(steady.reports[size], shaken.reports[size]) {
			t.Errorf("at size %d the monitors serve\n%s\nand\n%s", size, steady.reports[size], shaken.reports[size])
		}
		if (len(shared)-1-i)%(len(shared)/10) != 0 {
			continue
		}
		if fresh := audit(t, s.policyFile, "--json", "--size", strconv.FormatUint(size, 10)); fresh.stdout != string(shaken.reports[size]) {
			t.Errorf("at size %d a fresh audit prints\n%s\nand the monitors serve\n%s", size, fresh.stdout, shaken.reports[size])
		} else if i == len(shared)-1 {
			wantAudit(fresh, 1, "violated unapproved lost")
		}
	}
	t.Logf("seed %d: %d kills, and %d prefixes in common", seed, kills, len(shared))
	if !slices.Equal(steady.told(), want) || !slices.Equal(shaken.told(), want) {
		t.Errorf("in the end the alerts are %q and %q", steady.told(), shaken.told())
	}

	// A user adopts the monitor's policy, and gets its report.
	adopted := t.TempDir()
	for _, name := range []string{"policy.yaml", "log.policy"} {
		_, text := fetchPage(t, strings.TrimSuffix(steady.report, "report.json")+"policy/"+name)
		check(t, os.WriteFile(filepath.Join(adopted, name), text, 0o600))
	}
	if got := audit(t, filepath.Join(adopted, "policy.yaml"), "--json", "--size", strconv.FormatUint(shared[0], 10)); got.stdout != string(steady.reports[shared[0]]) {
		t.Errorf("under the adopted policy an audit prints\n%s%s", got.stdout, got.stderr)
	}
	steady.signal(syscall.SIGTERM).exits(0)
}

func TestMonitorUsage(t *testing.T) {
	t.Parallel()
	s := startLog(t, 6*time.Second)
	base := []string{"monitor", "--policy", s.policyFile, "--dir", t.TempDir(), "--listen", "127.0.0.1:0"}
	for says, flags := range map[string][]string{
		`under "verifiers"`:                   {"--key", s.path("keys", "provider.key")},
		"does not go with":                    {"--config", "monitor.yaml"},
		"--hold must be from":                 {"--hold", "0s"},
		"--webhook is empty":                  {"--webhook", ""},
		"must start with http:// or https://": {"--webhook", "alerts.example"},
		"needs --webhook":                     {"--webhook-secret", "secret"},
		"only a webhook secret":               {"--webhook", s.Log, "--webhook-secret", s.path("keys", "provider.key")},
		"another monitor's":                   {"--peer", "peer.example"},
		"call an honest log stale":            {"--max-age", "5s"},
	} {
		rollcall(t, slices.Concat(base, flags)...).exits(2).complains(says)
	}
	rollcall(t, "monitor").exits(2).complains("give --policy and --dir, or --config")
	audit(t, s.policyFile, "--size", "0").exits(2).complains("at least 1")
	audit(t, s.policyFile, "--size", "1000000").exits(3).complains("too short")

	first := start(t, exec.Command(program("rollcall"), append(base, "--json", "--webhook", s.Log)...))
	first.ready(new(object))
	rollcall(t, base...).exits(2).complains("another monitor is using")
	first.signal(syscall.SIGINT).exits(0).complains("webhook.secret")
}
