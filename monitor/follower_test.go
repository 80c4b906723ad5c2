package monitor_test

import (
	"errors"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func (d *deployment) follow(t *testing.T, source *files) *monitor.Follower {
	f := testkit.Must(monitor.Follow(d.policy, source, t.TempDir()))
	t.Cleanup(func() { f.Close() })
	return f
}

func TestPrefixGivesTheReportOfTheShorterLog(t *testing.T) {
	long, state := newDeployment(270), t.TempDir()
	// The last size lies behind the saved audit.
	for _, epochs := range []int{10, 127, 128, 270, 20} {
		short := newDeployment(epochs)
		options := monitor.AuditOptions{Size: short.Head().Size, StateDir: state, PerEpoch: true,
			Elsewhere: []*policy.Checkpoint{testkit.Must(long.policy.Open(long.Checkpoint()))}}
		got := testkit.Must(monitor.Audit(t.Context(), long.policy, publish(long.Log), options))
		if want := short.audit(t, publish(short.Log), "", audit.Complete); !reflect.DeepEqual(got, want) {
			t.Errorf("%d epochs: got %+v, want %+v", epochs, got, want)
		}
	}
	_, err := monitor.Audit(t.Context(), long.policy, publish(long.Log), monitor.AuditOptions{Size: long.Head().Size + 1})
	if !errors.Is(err, monitor.ErrShortLog) {
		t.Errorf("a size past the end gave %v", err)
	}
}

func TestPrefixDoesNotHideALaterFork(t *testing.T) {
	d, forked := newDeployment(20), newDeployment(12)
	forked.Now = forked.Now.Add(time.Second)
	seen := testkit.Must(d.policy.Open(forked.grow(2).Checkpoint()))
	r := testkit.Must(monitor.Audit(t.Context(), d.policy, publish(d.Log), monitor.AuditOptions{Size: 22, Elsewhere: []*policy.Checkpoint{seen}}))
	if r.Verdict != audit.Incomplete || !strings.Contains(r.Services[0].Incomplete[0], "two histories") {
		t.Errorf("got %s with %q", r.Verdict, r.Services[0].Incomplete)
	}
}

func TestReadersSeeATruePrefixWhileTheAuditAdvances(t *testing.T) {
	d := newDeployment(270)
	f := d.follow(t, publish(d.Log))
	var steps []uint64
	err := f.Advance(t.Context(), 0, func(done, total uint64) {
		steps = append(steps, done)
		r := testkit.Must(f.Report(t.Context()))
		if total != 542 || r.Head.Size != done || r.Head.Root != testkit.Must(d.RootAt(t.Context(), done)) || (done > 0 && r.Verdict != audit.Complete) {
			t.Errorf("at %d of %d: %s on %v", done, total, r.Verdict, r.Head)
		}
	})
	if err != nil || !slices.Equal(steps, []uint64{0, 256, 512, 542}) {
		t.Errorf("got steps %v and %v", steps, err)
	}
	f.Close()
	if _, err := f.Report(t.Context()); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a closed follower gave %v", err)
	}
}

func TestFollowerRecoversFromAFailureAtAnyFile(t *testing.T) {
	d := newDeployment(270)
	want := testkit.Must(monitor.Audit(t.Context(), d.policy, publish(d.Log), monitor.AuditOptions{}))
	for path := range publish(d.Log).content {
		source := publish(d.Log)
		source.down = path
		f := d.follow(t, source)
		if err := f.Advance(t.Context(), 0, nil); !errors.Is(err, log.ErrUnreachable) {
			t.Errorf("%s: got %v", path, err)
		}
		source.down = ""
		if err := f.Advance(t.Context(), 0, nil); err != nil || !reflect.DeepEqual(testkit.Must(f.Report(t.Context())), want) {
			t.Errorf("%s: the report differs from a fresh one (%v)", path, err)
		}
	}
}

func TestFollowerTellsAForkFromAnOldCopy(t *testing.T) {
	d := newDeployment(10)
	source := publish(d.Log)
	f := d.follow(t, source)
	if err := f.Advance(t.Context(), 0, nil); err != nil {
		t.Fatal(err)
	}
	fork := func(epochs int) *deployment {
		forked := newDeployment(8)
		forked.Now = forked.Now.Add(time.Second)
		return forked.grow(epochs)
	}
	for name, c := range map[string]struct {
		shown *deployment
		cause error
	}{"old copy": {newDeployment(8), monitor.ErrShortLog}, "same size": {fork(2), nil}, "longer": {fork(5), nil}} {
		source.content = publish(c.shown.Log).content
		diverged, ok := errors.AsType[*monitor.DivergedError](f.Advance(t.Context(), 0, nil))
		if !ok || !errors.Is(diverged.Cause, c.cause) || diverged.Saved.Head != d.Head() || diverged.Shown.Head != c.shown.Head() {
			t.Errorf("%s: got %v", name, diverged)
		}
	}
	if r := testkit.Must(f.Report(t.Context())); r.Head != d.Head() {
		t.Errorf("the audit moved to %v", r.Head)
	}
}
