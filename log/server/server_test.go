package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log/storage"
)

func TestAddTakesAnyBytesThatFit(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	leaves := []string{"", strings.Repeat("\xff", entry.MaxSize), "twice", "twice"}
	for _, leaf := range leaves {
		w.check(l.Add(w.ctx, []byte(leaf))())
	}
	w.wantError(l.Add(w.ctx, make([]byte, entry.MaxSize+1))(), "over the limit")
	w.check(l.Close())
	if !slices.Equal(w.audit(w.cfg.Dir), leaves) {
		t.Fatal("the log has other leaves than were added")
	}
	if err := l.Add(w.ctx, nil)(); !errors.Is(err, ErrClosed) {
		t.Fatalf("after Close: got %v", err)
	}
}

func TestOpenRefuses(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.add(l, "leaf", 3)
	w.wantError(second(Open(w.ctx, w.cfg)), "another writer")
	w.check(l.Close())

	stranger := testkit.Must(keyfile.Generate(testkit.Origin))
	without := func(path string) string {
		dir := w.backup()
		w.check(os.RemoveAll(filepath.Join(dir, path)))
		return dir
	}
	for want, change := range map[string]func(*Config){
		"does not list the key": func(c *Config) { c.Signer = stranger.Signer },
		"another log's": func(c *Config) {
			c.Signer, c.Policy = stranger.Signer, parsePolicy(strings.Replace(w.policy, w.key.VerifierKey, stranger.VerifierKey, 1))
		},
		`["b" "c"] have no URL`: func(c *Config) {
			c.Policy = parsePolicy(regexp.MustCompile(`(witness [bc] \S+) \S+`).ReplaceAllString(w.policy, "$1"))
		},
		`URL of witness "a"`: func(c *Config) { c.Policy = parsePolicy(strings.Replace(w.policy, "http://", "", 1)) },
		"quorum none":        func(c *Config) { c.Policy = parsePolicy(strings.Replace(w.policy, "quorum two", "quorum none", 1)) },
		"a copy for reading": func(c *Config) { c.Dir = without(logstate.Dir) },
		"must be a folder":   func(c *Config) { c.Dir = filepath.Join(c.Dir, "checkpoint") },
		"tile/0/000.p/3":     func(c *Config) { c.Dir = without("tile") },
		"no folder":          func(c *Config) { c.Dir = "" },
		"negative":           func(c *Config) { c.Interval = -1 },
		"needs a key":        func(c *Config) { c.Signer = nil },
	} {
		cfg := w.cfg
		change(&cfg)
		w.wantError(second(Open(w.ctx, cfg)), want)
	}
	w.await(w.open(), 3, 2) // No refusal has kept the lock, or harmed the folder.
}

func TestNothingIsStoredOrPublishedBeforeTheFirstQuorum(t *testing.T) {
	w := newWorld(t)
	w.witnesses[0].inject(down)
	w.witnesses[1].inject(down)
	l := w.open()
	var waits []func() error
	for range maxAdds {
		waits = append(waits, l.Add(w.ctx, nil))
	}
	ctx, cancel := context.WithTimeout(w.ctx, 2*linger)
	defer cancel()
	if err := l.Add(ctx, nil)(); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("an add over the bound: got %v", err)
	}
	if _, err := os.Stat(filepath.Join(w.cfg.Dir, "checkpoint")); !errors.Is(err, fs.ErrNotExist) || l.Size() != 0 {
		t.Fatalf("there is a checkpoint, or %d leaves", l.Size())
	}
	w.witnesses[1].heal()
	for _, wait := range waits {
		w.check(wait())
	}
	w.await(l, maxAdds, 2)
}

func TestCloseWithoutWitnessesLeavesTheRestForTheNextStart(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.add(l, "early", 2)
	w.await(l, 2, 3)
	for _, witness := range w.witnesses {
		witness.inject(down)
	}
	w.add(l, "late", 300)
	w.check(l.Close())
	w.wantSize(2)

	l = w.open()
	wait := l.Add(w.ctx, []byte("never started"))
	w.check(l.Close())
	if err := wait(); !errors.Is(err, ErrClosed) {
		t.Fatalf("got %v", err)
	}
	for _, witness := range w.witnesses {
		witness.heal()
	}
	if first := testkit.Must(w.open().Next(w.ctx, nil)); first.Checkpoint.Size != 302 {
		t.Fatalf("the first checkpoint has size %d", first.Checkpoint.Size)
	}
	w.wantSize(302)
}

func TestCorruptionIsNamedAndNeverSigned(t *testing.T) {
	for _, path := range []string{"tile/0/001.p/4", "tile/1/000.p/1", "tile/entries/001.p/4"} {
		t.Run(path, func(t *testing.T) {
			w := newWorld(t)
			l := w.open()
			w.add(l, "leaf", 260)
			w.await(l, 260, 3)
			w.check(l.Close())
			w.flipLastBit(path)
			w.wantError(second(Open(w.ctx, w.cfg)), path)

			w.flipLastBit(path)
			l = w.open()
			w.await(l, 260, 3)
			w.flipLastBit(path)
			w.add(l, "on top", 1)
			w.awaitFatal(l, strings.TrimSuffix(path, "4"))
			w.check(l.Close())
			w.flipLastBit(path)
			w.wantSize(260)
		})
	}
}

// faulty fails the nth write, before or after it lands.
type faulty struct {
	storage.Backend
	failAt       int64
	lands        bool
	writes       atomic.Int64
	appendFailed bool
}

var errDisk = errors.New("no space left on the device")

func (f *faulty) write(do func() error) error {
	if f.writes.Add(1) != f.failAt {
		return do()
	}
	if f.lands {
		return errors.Join(do(), errDisk)
	}
	return errDisk
}

func (f *faulty) Append(ctx context.Context, leaves [][]byte) ([][]byte, error) {
	if f.appendFailed {
		panic("an append followed one that failed")
	}
	err := f.write(func() error { return second(f.Backend.Append(ctx, leaves)) })
	f.appendFailed = err != nil
	return leaves, err
}

func (f *faulty) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	return f.write(func() error { return f.Backend.Update(ctx, path, change) })
}

func TestEveryFailedWriteStopsTheLogAndLosesNothingAcknowledged(t *testing.T) {
	for step := range 14 {
		f := &faulty{failAt: int64(2 + step/2), lands: step%2 == 1}
		t.Run(fmt.Sprintf("write %d lands %t", f.failAt, f.lands), func(t *testing.T) {
			w := newWorld(t)
			l := w.openOn(func(ctx context.Context, dir string) (_ storage.Backend, err error) {
				f.Backend, err = openPOSIX(ctx, dir)
				return f, err
			})
			var acknowledged []string
			for leaf := "0"; l.Add(w.ctx, []byte(leaf))() == nil; leaf = strconv.Itoa(len(acknowledged)) {
				acknowledged = append(acknowledged, leaf)
			}
			w.awaitFatal(l, errDisk.Error())
			w.wantError(l.Add(w.ctx, nil)(), errDisk.Error())
			w.check(l.Close())

			w.check(second(w.open().Next(w.ctx, nil)))
			if got := w.audit(w.cfg.Dir); len(got) < len(acknowledged) || !slices.Equal(got[:len(acknowledged)], acknowledged) {
				t.Fatalf("the log has %q, but acknowledged %q", got, acknowledged)
			}
		})
	}
}

func TestTesseraWriteErrorIsFatal(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.check(os.WriteFile(filepath.Join(w.cfg.Dir, "tile"), nil, 0o600))
	w.wantError(l.Add(w.ctx, []byte("leaf"))(), "outcome is unknown")
	w.awaitFatal(l, "outcome is unknown")
}
