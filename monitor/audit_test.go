package monitor_test

import (
	"context"
	"errors"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// files is a log as static files, with a note of which were read.
type files struct {
	content map[string][]byte
	down    string // a path that cannot be reached
	mu      sync.Mutex
	read    []string
}

func (f *files) ReadFile(_ context.Context, path string, _ int) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.read = append(f.read, path)
	if path == f.down {
		return nil, log.ErrUnreachable
	}
	if data, ok := f.content[path]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func publish(l *testkit.Log) *files { return &files{content: l.Files()} }

// deployment is an honest provider, which grow keeps running.
type deployment struct {
	*testkit.Log
	policy   *policy.Policy
	instance *testkit.Instance
	tickets  uint64
}

func newDeployment(epochs int) *deployment {
	l, provider := testkit.NewLog(1), testkit.NewProvider("provider.example", "chat.example")
	d := &deployment{Log: l, policy: l.Trust(provider), instance: provider.Enrol(l, l.Add(provider.Declaration(l), provider.Key))}
	return d.grow(epochs)
}

func (d *deployment) grow(epochs int) *deployment {
	for range epochs {
		d.Now = d.Now.Add(5 * time.Second)
		d.Add(d.Nonce(), testkit.Verifier)
		d.Add(d.instance.Batch(d.Log, d.tickets+1, d.tickets), d.instance.Key)
		d.tickets++
	}
	return d
}

func (d *deployment) audit(t *testing.T, source *files, state string, want audit.Verdict) *audit.Report {
	t.Helper()
	r, err := monitor.Audit(t.Context(), d.policy, source, monitor.AuditOptions{StateDir: state, PerEpoch: true})
	if err != nil {
		t.Fatal(err)
	}
	if r.Verdict != want {
		t.Fatalf("got %s with %+v and %q, want %s", r.Verdict, r.Findings, r.Services[0].Incomplete, want)
	}
	return r
}

func TestEveryWrongOrMissingTileIsNamedAndAccusesNobody(t *testing.T) {
	d := newDeployment(270)
	if r := d.audit(t, publish(d.Log), "", audit.Complete); r.Records != 270 {
		t.Errorf("%d records", r.Records)
	}
	for path := range publish(d.Log).content {
		if path == "checkpoint" {
			continue
		}
		changed, missing := publish(d.Log), publish(d.Log)
		changed.content[path][20] ^= 1
		delete(missing.content, path)
		for _, source := range []*files{changed, missing} {
			r := d.audit(t, source, "", audit.Incomplete)
			if said := strings.Join(r.Services[0].Incomplete, " "); !strings.Contains(said, path) || len(r.Findings) > 0 {
				t.Errorf("%s: it says %q, with %+v", path, said, r.Findings)
			}
		}
	}
}

func TestCheckpointThatFailsThePolicy(t *testing.T) {
	d := newDeployment(10)
	for want, checkpoint := range map[string][]byte{
		"quorum":               d.Key.SignCheckpoint(d.Head()),
		"signature by the log": []byte(strings.Replace(string(d.Checkpoint()), "\n22\n", "\n21\n", 1)),
		"no checkpoint":        nil,
	} {
		source := publish(d.Log)
		if source.content["checkpoint"] = checkpoint; checkpoint == nil {
			delete(source.content, "checkpoint")
		}
		if said := d.audit(t, source, "", audit.Incomplete).Services[0].Incomplete[0]; !strings.Contains(said, want) {
			t.Errorf("%q does not mention %q", said, want)
		}
	}
}

func TestAuditStopsAndResumes(t *testing.T) {
	d, state := newDeployment(140), t.TempDir()
	d.audit(t, publish(d.Log), state, audit.Complete)

	source := publish(d.grow(140).Log)
	source.down = layout.EntriesPath(2, 50)
	if _, err := monitor.Audit(t.Context(), d.policy, source, monitor.AuditOptions{StateDir: state}); !errors.Is(err, log.ErrUnreachable) {
		t.Fatalf("an unreachable log gave %v", err)
	}
	source = publish(d.Log)
	resumed := d.audit(t, source, state, audit.Complete)
	if slices.Contains(source.read, "tile/entries/000") || slices.Contains(source.read, "tile/entries/001") {
		t.Errorf("it read old entries again: %v", source.read)
	}
	if fresh := d.audit(t, publish(d.Log), "", audit.Complete); !reflect.DeepEqual(resumed, fresh) {
		t.Error("the resumed report differs from a fresh one")
	}

	d.policy.Grace++
	if _, err := monitor.Audit(t.Context(), d.policy, source, monitor.AuditOptions{StateDir: state}); !errors.Is(err, audit.ErrOtherAudit) {
		t.Errorf("another policy gave %v", err)
	}
}

func TestSavedAuditRemembersWhatItWasShown(t *testing.T) {
	d, state := newDeployment(10), t.TempDir()
	d.audit(t, publish(d.Log), state, audit.Complete)
	d.audit(t, publish(newDeployment(8).Log), state, audit.Incomplete)

	forked := newDeployment(8)
	forked.Now = forked.Now.Add(time.Second)
	if r := d.audit(t, publish(forked.grow(5).Log), state, audit.Violated); r.Findings[0].Code != audit.SplitView {
		t.Errorf("a rewritten log gave %+v", r.Findings)
	}
	d.audit(t, publish(d.grow(1).Log), state, audit.Complete)
}
