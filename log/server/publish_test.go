package server

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// hold makes a witness answer only once release is closed.
func (w *testWitness) hold(release <-chan struct{}) {
	w.inject(func(rw http.ResponseWriter, r *http.Request) {
		// The server notices that the caller has left only once the body is read.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		select {
		case <-release:
			w.real.ServeHTTP(rw, r)
		case <-r.Context().Done():
		}
	})
}

func TestALateCosignatureIsAdded(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	w.witnesses[2].hold(release)
	l := w.open()
	for size := range uint64(3) {
		w.add(l, "leaf", 1)
		if got := w.await(l, size+1, 2).Checkpoint.Cosigners; !slices.Equal(got, []string{"a", "b"}) {
			t.Fatalf("got the cosigners %q", got)
		}
	}
	close(release)
	all := w.await(l, 3, 3)
	if stored := testkit.Must(os.ReadFile(filepath.Join(w.cfg.Dir, "checkpoint"))); !bytes.Equal(stored, all.Checkpoint.Note) {
		t.Fatalf("the folder has:\n%s", stored)
	}
}

func TestLingersOnlyForATimelyWitness(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	signed := w.await(l, 0, 3)
	w.check(l.Close())
	lines := strings.SplitAfter(string(signed.Checkpoint.Note), "\n")[5:]
	first := candidate{testkit.Must(signHead(w.cfg.Signer, signed.Tree.Head())), signed.Tree}

	// The publisher is stepped by hand, on a clock that stands still.
	synctest.Test(t, func(t *testing.T) {
		p := &publisher{Log: &Log{cfg: l.cfg, store: l.store, ctx: t.Context(), started: make(chan struct{})}}
		for _, client := range testkit.Must(newWitnesses(w.cfg.Policy)) {
			p.peers = append(p.peers, &peer{client: client, timely: true})
		}
		begin := func() {
			p.round = newRound(first)
			for _, w := range p.peers {
				w.asked, w.busy = p.round, true
			}
		}
		step := func(wait time.Duration, want int, answering ...int) {
			t.Helper()
			time.Sleep(wait)
			for _, i := range answering {
				w.check(p.record(answer{from: p.peers[i], line: lines[i]}))
			}
			if w.check(p.commit(t.Context())); p.round.published != want {
				t.Fatalf("%d cosignatures are published, want %d", p.round.published, want)
			}
		}
		begin()
		step(0, 0, 0, 1)
		step(linger/2, 3, 2)

		begin()
		step(0, 0, 0, 1)
		step(linger, 2)
		step(linger, 3, 2)

		begin() // The third was late, so it is not waited for; but now it is timely again.
		step(0, 2, 0, 1)
		step(linger/2, 3, 2)

		begin()
		step(0, 0, 0, 1)
		// Once the third is found dead, neither this checkpoint nor the next waits for it.
		w.check(p.record(answer{from: p.peers[2], err: io.ErrUnexpectedEOF}))
		step(0, 2)
		begin()
		step(0, 2, 0, 1)
	})
}

func TestAnIdleLogIsCosignedAgain(t *testing.T) {
	w := newWorld(t)
	w.cfg.Refresh = 50 * time.Millisecond
	l := w.open()
	first := w.await(l, 0, 3)
	for p := first; !p.Checkpoint.Time.After(first.Checkpoint.Time); {
		if p = testkit.Must(l.Next(w.ctx, p)); p.Checkpoint.Head != first.Checkpoint.Head {
			t.Fatal("the tree has changed")
		}
	}
}

func TestOneBadWitnessStopsNothing(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"claims to be ahead":  reply(http.StatusConflict, "1000000\n"),
		"claims a fork":       reply(http.StatusUnprocessableEntity, ""),
		"always conflicts":    reply(http.StatusConflict, "0\n"),
		"knows no such log":   reply(http.StatusNotFound, ""),
		"sends no signature":  reply(http.StatusOK, "hello\n\n"),
		"sends far too much":  reply(http.StatusOK, strings.Repeat("x", 2*maxReplySize)),
		"redirects to itself": http.RedirectHandler("/add-checkpoint", http.StatusTemporaryRedirect).ServeHTTP,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.witnesses[0].inject(fault)
			l := w.open()
			w.add(l, "leaf", 5)
			if got := w.await(l, 5, 2).Checkpoint.Cosigners; !slices.Equal(got, []string{"b", "c"}) {
				t.Fatalf("got the cosigners %q", got)
			}
			w.witnesses[0].heal()
			w.add(l, "more", 1)
			w.await(l, 6, 3)
		})
	}
}

func TestALaggingWitnessIsCaughtUpAfterARestart(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.add(l, "leaf", 3)
	w.await(l, 3, 3)
	w.witnesses[0].inject(down)
	w.add(l, "more", 300)
	w.check(l.Close())
	w.witnesses[0].heal()
	w.await(w.open(), 303, 3)
}

func TestAnOldBackupRefusesToGoOn(t *testing.T) {
	w := newWorld(t)
	l := w.open()
	w.add(l, "leaf", 3)
	w.check(l.Close())
	old := w.backup()
	l = w.open()
	w.add(l, "more", 4)
	w.await(l, 7, 3)
	w.check(l.Close())

	w.cfg.Dir = old
	l = w.open()
	w.wantError(l.Add(w.ctx, []byte("would fork"))(), "behind its witnesses")
	w.awaitFatal(l, "has cosigned size 7, and the log has only 3 entries")
	if l.Size() != 3 {
		t.Fatalf("the backup has grown to %d", l.Size())
	}
}

func TestASecondLogOnOneKeyIsStopped(t *testing.T) {
	w := newWorld(t)
	one := w.open()
	w.await(one, 0, 3)
	w.cfg.Dir = t.TempDir()
	other := w.open()
	w.await(other, 0, 3)
	w.add(one, "this", 1)
	w.await(one, 1, 3)
	w.add(other, "that", 1)
	w.awaitFatal(other, "another history of size 1")
	w.wantSize(0)
}
