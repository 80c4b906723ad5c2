package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/spool"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// A spooling system is a rollcall-guard process with a spool, and a log that the test can stop.
type spooling struct {
	*system
	local         *local.System
	config, admin string
}

const spoolingWindow = 16

func startSpooling(t *testing.T, drain time.Duration) *spooling {
	t.Parallel()
	l := startLog(t, 8*time.Second)
	testkit.Must(l.local.Declare(bounded(t), local.Deployment{Deny: []string{"nerve agent"}, Window: spoolingWindow, Drain: drain,
		LongestRequest: 5 * time.Second, AnswerInterval: 250 * time.Millisecond,
		More: object{"listen": "127.0.0.1:0", "admin": "127.0.0.1:0", "spool": "spool", "logging": object{"format": "json"}}}))
	return &spooling{system: l.system, local: l.local, config: l.path("guard.yaml"), admin: l.runGuard(t)}
}

func (s *spooling) metrics() string {
	resp, err := httpClient.Get(s.admin + "/metrics")
	check(s.t, err)
	defer resp.Body.Close()
	return string(testkit.Must(io.ReadAll(resp.Body)))
}

// askInAnOutage gets three receipts whose records only the guard has.
func (s *spooling) askInAnOutage() (last *exchange) {
	check(s.t, s.local.StopLog())
	for i := range 3 {
		if last = s.ask(s.t, "Hello", i == 1); last.status != http.StatusOK {
			s.t.Fatalf("got status %d", last.status)
		}
	}
	return last
}

func (s *spooling) resend(flags ...string) result {
	return rollcall(s.t, append([]string{"resend", s.path("spool"), "--config", s.config}, flags...)...)
}

func (s *spooling) spooled() []string { return testkit.Must(filepath.Glob(s.path("spool", "*.batch"))) }

func TestResendFinishesADrain(t *testing.T) {
	s := startSpooling(t, time.Second)
	f := s.askInAnOutage().files(t)
	ended := s.signal(syscall.SIGTERM).exits(1).complains("rollcall resend", `"exit_status":1`)
	for line := range strings.Lines(ended.stderr) {
		if fields := (object{}); json.Unmarshal([]byte(line), &fields) != nil || fields["msg"] == nil {
			t.Errorf("%q is no line of a JSON log", line)
		}
	}
	batches, again := float64(len(s.spooled())), copyOf(t, s.path("spool"))
	s.resend("--json", "--timeout", "200ms").exits(3).has(object{"logged": 0.0, "pending": batches}).complains("run this again")

	check(t, s.local.StartLog(bounded(t)))
	wantAudit(s.auditPast(t, time.Now()), 1, "unaccounted lost")
	s.resend("--json").exits(0).has(object{"logged": batches, "pending": 0.0})
	f.prove(t, s.policyFile).exits(0)
	f.verify(t, s.policyFile).exits(0)
	s.resend().exits(0).prints("0 verified in the log, 0 pending")
	rollcall(t, "resend", again, "--config", s.config, "--json").exits(0).has(object{"logged": batches})
	if got := wantAudit(audit(t, s.policyFile, "--json"), 0, "complete"); got.Records != 3 {
		t.Errorf("the audit has %d records", got.Records)
	}
}

func TestResendAfterAKill(t *testing.T) {
	// Only a final batch shows that the guard admitted no more, and it signs one as soon as it drains.
	for name, want := range map[string]struct {
		status, unaccounted int
		summary             string
	}{"while draining": {0, 0, "complete"}, "while serving": {1, spoolingWindow, "unaccounted lost"}} {
		t.Run(name, func(t *testing.T) {
			s := startSpooling(t, time.Hour)
			f := s.askInAnOutage().files(t)
			draining := want.status == 0
			if draining {
				check(t, s.cmd.Process.Signal(syscall.SIGTERM))
			}
			eventually(t, "the spool has all", func() bool {
				records, final := 0, false
				for _, path := range s.spooled() {
					if e, err := spool.Read(path, s.policy.Origin); err == nil {
						batch := e.Body.(*entry.Batch)
						records, final = records+len(batch.Records), final || batch.Final
					}
				}
				return records == 3 && final == draining
			})
			if page := s.metrics(); !strings.Contains(page, "\nrollcall_guard_window_in_use 3\n") {
				t.Errorf("the metrics are:\n%s", page)
			}
			s.signal(syscall.SIGKILL)

			check(t, s.local.StartLog(bounded(t)))
			s.resend().exits(0)
			f.prove(t, s.policyFile).exits(0)
			if got := wantAudit(s.auditPast(t, time.Now()), want.status, want.summary); got.Records != 3 || got.Unaccounted != want.unaccounted {
				t.Errorf("the audit has %d records, and %d unaccounted", got.Records, got.Unaccounted)
			}
		})
	}
}

func TestResendKeepsWhatItCannotLog(t *testing.T) {
	s := startSpooling(t, time.Second)
	s.resend("--ingest", "vsock:3:8001").exits(2).complains("give --ingest")
	rollcall(t, "resend", s.path("absent"), "--config", s.config).exits(2).complains("absent", `the guard's "spool"`)
	s.askInAnOutage()
	s.signal(syscall.SIGTERM).exits(1)
	check(t, s.local.StartLog(bounded(t)))

	damaged := s.path("spool", "damaged.batch")
	check(t, os.WriteFile(damaged, read(t, s.spooled()[0]), 0o600))
	flipByte(t, damaged)
	check(t, os.WriteFile(s.path("spool", "notes.txt"), nil, 0o600))
	s.resend().exits(2).prints("0 pending, 0 refused, 1 damaged", "do not end in .batch: 1").complains(damaged)

	// This one is well signed, by an instance that never enrolled.
	stranger := testkit.Must(entry.Sign(s.policy.Origin, &entry.Batch{Instance: entry.Hash{1}, Head: entry.Head{Size: 1}}, testkit.NewKey("stranger").Private))
	check(t, spool.Folder(s.path("spool")).Put(stranger.Leaf))
	s.resend().exits(1).prints("0 verified in the log, 0 pending, 1 refused, 1 damaged").complains("the log refused")
	if left := s.spooled(); len(left) != 2 {
		t.Errorf("the spool has %q", left)
	}
}
