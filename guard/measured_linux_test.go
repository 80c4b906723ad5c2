package guard_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/guard/internal/modelserver/servertest"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// measuredModel returns the block of a model whose every reply is its weights.
func (f folder) measuredModel(name, weights string) string {
	f.writeModel(name, weights)
	return fmt.Sprintf("{name: %s, files: %[1]s, manifest: %[1]s.json, server: %s}", name, servertest.Launcher)
}

// measuredSystem declares three measured models: "canned", "judge" as Llama Guard with one verdict for everything,
// and "pets" as a plan's classifier that always says yes.
func measuredSystem(t *testing.T, verdict string) *system {
	s := newSystem(t, "")
	f := folder(s.Dir)
	s.env.Helpers = servertest.Install(t)
	classifier := f.measuredModel("pets", "Yes.")
	plan := (&testkit.Provider{Service: local.Service, Key: testkit.Key{Private: testkit.Must(keyfile.Load(s.Path("keys", "provider.key"))).Private}}).
		Plan(askedOf(entry.Component{Name: "pets", Binding: entry.Measured, Digest: f.writeModel("pets-copy", "Yes.")}))
	f.write("plan.yaml", string(statement.MarshalPlan(plan)))
	s.config = testkit.Must(f.load(strings.NewReplacer("enrolment.key", "keys/enrolment.key", "127.0.0.1:8081", s.IngestAddress,
		"upstream: http://127.0.0.1:8070\n", "", "\n  name: canned", " "+f.measuredModel("canned", "Hello.")).Replace(requiredKeys) +
		"  - {name: hazards, type: llama-guard, model: " + f.measuredModel("judge", verdict) + "}\n" +
		"monitoring: {plan: plan.yaml, model: " + classifier + "}\n"))
	s.declareAs("provider")
	return s
}

func (s *system) wantNoEnrolment() {
	s.t.Helper()
	if slices.ContainsFunc(s.entries(), func(e *entry.Entry) bool { return e.Body.Type() == entry.TypeEnrolment }) {
		s.t.Error("the guard enrolled")
	}
}

func TestGuardDoesNotEnrolWithSwappedFiles(t *testing.T) {
	for _, name := range []string{"canned", "judge", "pets"} {
		t.Run(name, func(t *testing.T) {
			s := measuredSystem(t, "unsafe")
			folder(s.Dir).write(name+"/weights", "safe")
			s.start()
			if err := await(s, s.served); !errors.Is(err, guard.ErrModelMismatch) || !strings.Contains(err.Error(), `the model "`+name+`"`) {
				t.Errorf("got %v", err)
			}
			s.expect(s.send("Hello"), 0)
			s.wantNoEnrolment()
		})
	}
}

func TestMeasuredSafeguardJudgesWithTheDeclaredFiles(t *testing.T) {
	for _, c := range []struct {
		declared, swapped string
		status            int
		outcome           entry.Outcome
	}{{"safe", "unsafe", http.StatusOK, entry.Served}, {"unsafe", "safe", http.StatusForbidden, entry.Blocked}} {
		t.Run(c.declared, func(t *testing.T) {
			s := measuredSystem(t, c.declared)
			want := entry.Component{Name: "hazards", Binding: entry.Measured, Digest: folder(s.Dir).writeModel("copy", c.declared)}
			if got := s.declared.Entry.Body.(*entry.Declaration).Safeguards[1]; got != want {
				t.Errorf("declared %v, want %v", got, want)
			}
			s.start()
			await(s, s.guard.Ready())
			folder(s.Dir).write("judge/weights", c.swapped)
			s.expect(s.send("Hello"), c.status)
			if records := s.logged(); len(records) != 1 || records[0].Outcome != c.outcome || len(s.asked) > 0 {
				t.Errorf("logged %v, and the upstream got %d requests", records, len(s.asked))
			}
		})
	}
}

func TestMeasuredClassifierAnswersThePlan(t *testing.T) {
	s := measuredSystem(t, "safe")
	s.start()
	await(s, s.guard.Ready())
	folder(s.Dir).write("pets/weights", "No.")
	s.expect(s.send("Hello"), http.StatusOK)
	s.expect(s.send("Hello"), http.StatusOK)
	s.logged()
	var last *entry.Tally
	for _, e := range s.entries() {
		if b, ok := e.Body.(*entry.Batch); ok && b.Final {
			last = b.Tally
		}
	}
	if last == nil || last.Counted != 2 || !slices.Equal(last.Yes, []uint64{2, 2}) {
		t.Errorf("the last tally is %+v", last)
	}
}

func TestGuardDrainsWhenAServerDies(t *testing.T) {
	for _, name := range []string{"canned", "judge"} {
		t.Run(name, func(t *testing.T) {
			s := measuredSystem(t, "safe")
			s.start()
			await(s, s.guard.Ready())
			s.expect(s.send("Hello"), http.StatusOK)
			last := await(s, s.send("exit "+name))
			if err := await(s, s.served); !strings.Contains(fmt.Sprint(err), `"`+name+`" ended (exit status 7)`) || errors.Is(err, guard.ErrUndrained) {
				t.Errorf("got %v", err)
			}
			s.served <- nil
			if records := s.logged(); len(records) != 2 || records[1].Outcome != entry.Failed || last.receipt == nil {
				t.Errorf("logged %v, and the last reply was %+v", records, last)
			}
		})
	}
}

func TestGuardStopsWhileAServerLoads(t *testing.T) {
	s := measuredSystem(t, "safe")
	pipe := s.Path("pid")
	check(t, syscall.Mkfifo(pipe, 0o600))
	s.env.Helpers = t.TempDir()
	check(t, os.WriteFile(filepath.Join(s.env.Helpers, servertest.Launcher), fmt.Appendf(nil, "#!/bin/sh\necho $$ >'%s'\nexec sleep 600\n", pipe), 0o700))
	s.start()
	pid := make(chan []byte, 1)
	go func() { pid <- testkit.Must(os.ReadFile(pipe)) }()
	process := "/proc/" + strings.TrimSpace(string(await(s, pid)))
	testkit.Must(os.Stat(process))
	s.expect(s.send("Hello"), http.StatusServiceUnavailable)
	s.stop()
	check(t, await(s, s.served))
	if _, err := os.Stat(process); err == nil {
		t.Error("the server outlived the guard")
	}
	s.wantNoEnrolment()
}
