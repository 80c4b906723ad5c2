// Package fleet scripts a provider's guards on a [testkit.Log], for tests that need days or years of history.
package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// A Fleet is the guards of one service.
type Fleet struct {
	*testkit.Provider
	// Declared is its newest declaration, and Guards are those that have not retired.
	Declared *entry.Entry
	Guards   []*Guard

	log    *testkit.Log
	serial uint64
}

// A Guard is one instance.
type Guard struct {
	*testkit.Instance
	// Silent keeps it from answering.
	Silent bool

	admitted     uint64
	unsent, held []entry.Record
}

// New declares a service, and starts that many guards.
func New(l *testkit.Log, service string, guards int) *Fleet {
	f := &Fleet{Provider: testkit.NewProvider(fmt.Sprintf("provider-%d.example", l.Head().Size), service), log: l}
	f.Declare(func(*entry.Declaration) {})
	for range guards {
		f.Boot()
	}
	return f
}

// Declare logs the next declaration, under which later guards enrol.
func (f *Fleet) Declare(edit func(*entry.Declaration)) {
	d := f.Declaration(f.log)
	f.serial++
	d.Serial, d.Expiry, d.Lifetime, d.Window = f.serial, f.log.Now.AddDate(2, 0, 0), 45*24*time.Hour, 256
	edit(d)
	f.Declared = f.log.Add(d, f.Key)
}

// Boot enrols a guard.
func (f *Fleet) Boot() *Guard {
	g := &Guard{Instance: f.Enrol(f.log, f.Declared)}
	f.Guards = append(f.Guards, g)
	return g
}

// Serve admits requests, whose records go into the guard's next answer.
func (g *Guard) Serve(n int, outcome entry.Outcome) {
	for range n {
		g.unsent = append(g.unsent, entry.Record{Ticket: g.admitted, Kind: entry.Inference, Outcome: outcome})
		g.admitted++
	}
}

// Withhold admits requests whose records the host keeps back until [Guard.Release].
func (g *Guard) Withhold(n int) {
	sent := len(g.unsent)
	g.Serve(n, entry.Served)
	g.held, g.unsent = append(g.held, g.unsent[sent:]...), g.unsent[:sent]
}

// Release puts the records that were kept back into the next answer.
func (g *Guard) Release() { g.unsent, g.held = append(g.held, g.unsent...), nil }

func (f *Fleet) answer(g *Guard, final bool) {
	b := g.Batch(f.log, g.admitted)
	b.Records, b.Final, g.unsent = g.unsent, final, nil
	f.log.Add(b, g.Key)
}

// Retire ends a guard as a shutdown does.
func (f *Fleet) Retire(g *Guard) {
	f.answer(g, true)
	f.Guards = slices.DeleteFunc(f.Guards, func(other *Guard) bool { return other == g })
}

// Equivocate logs two batches with one number.
func (f *Fleet) Equivocate(g *Guard) {
	b := g.Batch(f.log, g.admitted)
	f.log.Add(b, g.Key)
	b.Head = f.log.Head()
	f.log.Add(b, g.Key)
}

// Call lets time pass, calls the roll, and has the fleets answer. They must share a log.
func Call(after time.Duration, fleets ...*Fleet) {
	l := fleets[0].log
	l.Now = l.Now.Add(after)
	l.Add(l.Nonce(), testkit.Verifier)
	for _, f := range fleets {
		for _, g := range f.Guards {
			if !g.Silent {
				f.answer(g, false)
			}
		}
	}
}
