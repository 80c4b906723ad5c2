//go:build services && linux

package soak

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	kills = flag.Int("kills", 14, "the least number of processes to kill at random")
	seed  = flag.Uint64("seed", 1, "chooses victims, pauses and the room left on disks; 0 takes a new one")
)

func TestServiceSoak(t *testing.T) {
	done, noMounts := enterNamespace(t)
	if done {
		return
	}
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }

	s := newSite(t, noMounts == nil)
	l := s.startLoad()
	l.awaitProgress()
	for round := 0; round*len(s.parties) < *kills; round++ {
		l.killWithFullWindow(s.guards[0])
		for _, i := range random.Perm(len(s.parties)) {
			s.pause(upTo(300 * time.Millisecond))
			// Half of the victims have served, and the others may still be recovering from the last time.
			p, served := s.parties[i], random.IntN(2) == 0
			s.until(p.name+" runs", func() bool { return p.running() && (!served || p.address() != "") })
			p.kill(upTo(500 * time.Millisecond))
		}
		l.awaitProgress()
		if noMounts == nil {
			s.fill(s.log, random.Int64N(256<<10))
			l.awaitProgress()
			if round%2 == 0 {
				s.fill(s.witnesses[random.IntN(len(s.witnesses))], 0)
			} else {
				s.fill(s.monitor, 0)
			}
			l.awaitProgress()
		}
	}
	l.stop()
	s.judge(l)
	t.Run("full disks", func(t *testing.T) {
		if noMounts != nil {
			t.Skipf("no disk was filled, since this machine refuses a tmpfs in a user namespace: %v", noMounts)
		}
		if s.log.shortages == 0 {
			t.Error("the log never ran out of room")
		}
	})
}
