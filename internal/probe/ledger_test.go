package probe

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// copyOf is the folder as a kill at this moment would leave it.
func (r *rig) copyOf() string {
	to := r.t.TempDir()
	if err := os.CopyFS(to, os.DirFS(r.options.Dir)); err != nil {
		r.t.Fatal(err)
	}
	return to
}

func (r *rig) restartIn(dir string) {
	r.options.Dir = dir
	r.restart()
}

func TestKillWhileAskingCountsAgainstTheBound(t *testing.T) {
	r := newRig(t)
	var killed string
	r.host = func(*reply) { killed = r.copyOf() }
	r.send(2)
	r.restartIn(killed)
	r.flush()
	r.restart()
	if s := r.expect("samples=2 covered=1 interrupted=1"); s.Bound != anytimeBound(1, 2) {
		t.Errorf("the bound is %v", s.Bound)
	}
}

func TestStoppingMidReplyAccusesNobody(t *testing.T) {
	r := newRig(t)
	ctx, stop := context.WithCancel(t.Context())
	r.host = func(a *reply) { stop(); a.strip(); a.broken = context.Canceled }
	if err := r.Send(ctx); err != nil {
		t.Fatal(err)
	}
	r.expect("samples=1 interrupted=1")
}

func TestKillAtEachStepOfSettlingCountsOnce(t *testing.T) {
	r := newRig(t)
	r.send(2)
	r.host = (*reply).strip
	r.send(1)
	beforeCounts, beforeEvidence := r.copyOf(), r.copyOf()
	r.flush()
	beforeRemoval := r.copyOf()
	if err := os.CopyFS(filepath.Join(beforeRemoval, openDir), os.DirFS(filepath.Join(beforeCounts, openDir))); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(filepath.Join(beforeEvidence, observationsDir)); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{beforeEvidence, beforeCounts, beforeRemoval} {
		for range 2 {
			r.restartIn(dir)
			r.look()
			r.expect("samples=3 covered=2 bypass/no-receipt=1")
		}
	}
}

func TestFolderThatCannotBeUsedIsRefused(t *testing.T) {
	r := newRig(t)
	r.send(1)
	open := filepath.Join(openDir, filepath.Base(r.list(openDir)[0]))
	for _, tt := range []struct{ file, from, to, problem string }{
		{countsFile, "counts/1", "counts/2", "later release"},
		{countsFile, "{", "", "damaged"},
		{countsFile, "provider.example", "other.example", "use another folder"},
		{countsFile, `"counted": []`, `"counted": ["../counts.json"]`, "outside its folder"},
		{open, `"stage"`, "", "damaged"},
		{open, `"id": "`, `"id": "../`, "another probe"},
	} {
		o := r.options
		o.Dir = r.copyOf()
		path := filepath.Join(o.Dir, tt.file)
		if err := os.WriteFile(path, []byte(strings.Replace(string(testkit.Must(os.ReadFile(path))), tt.from, tt.to, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(o); err == nil || !strings.Contains(err.Error(), tt.problem) || !strings.Contains(err.Error(), o.Dir) {
			t.Errorf("with %q for %q: got %v, want %q", tt.to, tt.from, err, tt.problem)
		}
	}
}

func TestNothingIsSentThatCannotBeKept(t *testing.T) {
	r := newRig(t)
	if err := os.Remove(filepath.Join(r.options.Dir, openDir)); err != nil {
		t.Fatal(err)
	}
	if s, err := r.Run(t.Context(), Plan{Probes: 5}); err == nil || s.Sent > 0 || len(r.replies) > 0 {
		t.Errorf("%d were sent, and the error is %v", len(r.replies), err)
	}
}

func TestRunCountsEachOfManyProbesAtOnce(t *testing.T) {
	r := newRig(t)
	r.host = func(a *reply) {
		switch a.receipt.Record.Ticket % 4 {
		case 0:
			a.strip()
		case 1, 2:
			a.replace(503, "Busy.")
		}
	}
	logRecords := func(Counts) {
		r.mu.Lock()
		defer r.mu.Unlock()
		batch := r.instance.Batch(r.log, uint64(len(r.replies)))
		batch.Records, r.unlogged = r.unlogged, nil
		r.log.Add(batch, r.instance.Key)
		r.files = r.log.Files()
	}
	s, err := r.Run(t.Context(), Plan{Probes: 240, Gap: 2 * time.Millisecond, Patience: time.Minute, Progress: logRecords})
	if err != nil || s.Method != Fixed || s.Bound != fixedBound(60, 120) {
		t.Errorf("got %+v, %v", s, err)
	}
	r.restart()
	r.expect("samples=120 covered=60 errors=120 bypass/no-receipt=60")
}
