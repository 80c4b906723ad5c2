package watch

import (
	"context"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
)

// A lateSite is read from memory, since a socket would stop a bubble's clock.
type lateSite struct {
	*site
	delay time.Duration
}

func (s lateSite) ReadFile(ctx context.Context, path string, _ int) ([]byte, error) {
	if !sleep.For(ctx, s.delay) {
		return nil, ctx.Err()
	}
	if data, ok := s.files[path]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func TestWaitsForOthers(t *testing.T) {
	a := newAnchoring(newWorld(t, func(c *LogConfig) { c.Hold = time.Hour }))
	a.witness.vouch(a.log.Checkpoint())
	a.peer.vouch(a.log.Checkpoint())
	a.anchor(a.log.Checkpoint())
	// What is made in a bubble must be closed there, so the bubble gets a monitor of its own.
	outside := a.monitor
	defer func() { a.monitor = outside }()
	check(t, outside.Close())
	sites := map[string]*site{a.witness.url: a.witness, a.peer.url: a.peer, a.folder.url: a.folder}

	// The late answers come first, so that the timely ones show the monitor trying again.
	synctest.Test(t, func(t *testing.T) {
		a.monitor = nil
		a.restart()
		defer a.monitor.Close()
		a.watch.source.log = lateSite{site: a.site}
		for _, over := range []time.Duration{time.Millisecond, -time.Millisecond} {
			a.watch.reach = func(url string) (log.Source, error) { return lateSite{sites[url], 10*time.Second + over}, nil }
			a.watch.submit = func(ctx context.Context, leaf []byte) (*entry.Inclusion, error) {
				if !sleep.For(ctx, 30*time.Second+over) {
					return nil, ctx.Err()
				}
				return a.include(leaf)
			}
			a.watch.askOthers(t.Context())
			a.watch.fetchAnchors(t.Context())
			check(t, a.watch.callRoll(t.Context()))
			_, err := a.watch.poll(t.Context())
			check(t, err)

			s := a.snapshot()
			for who, problem := range map[string]string{
				"witness": s.Witnesses[0].Problem, "peer": s.Peers[0].Problem, "anchors": s.Anchors[0].Problem, "nonce": s.Nonces.Problem,
			} {
				if (problem != "") != (over > 0) {
					t.Errorf("%s, %v over the limit: the problem is %q", who, over, problem)
				}
			}
		}
	})
}
