package tdx

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/google/go-tdx-guest/pcs"

	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// A piece is one of the four things that collateral must hold.
type piece struct {
	name     string
	editions []*edition
	// chosen is the edition relied on, or nil.
	chosen *edition
	// The rejected file that came closest explains why there is no edition.
	closest closeness
	excuse  string
}

type closeness int

const (
	otherKind closeness = iota + 1
	otherChip
	unsigned
	unusable
)

// An edition is an authentic issue of a piece.
type edition struct {
	period.Period
	evaluation int
	issued     time.Time
	digest     [sha256.Size]byte
	// A revocation list has neither of these.
	tcbInfo  *pcs.TcbInfo
	identity *pcs.EnclaveIdentity
}

func (p *piece) add(e *edition) {
	if !slices.ContainsFunc(p.editions, func(other *edition) bool { return compareEditions(e, other) == 0 }) {
		p.editions = append(p.editions, e)
	}
}

func (p *piece) reject(how closeness, excuse string) {
	if how > p.closest || how == p.closest && excuse < p.excuse {
		p.closest, p.excuse = how, excuse
	}
}

// compareEditions puts the newer last. The order is total, so that the order of the files cannot matter.
func compareEditions(a, b *edition) int {
	if a == nil || b == nil {
		return cmp.Compare(count(a), count(b))
	}
	return cmp.Or(cmp.Compare(a.evaluation, b.evaluation), a.issued.Compare(b.issued),
		a.Until.Compare(b.Until), b.From.Compare(a.From), bytes.Compare(a.digest[:], b.digest[:]))
}

func count(editions ...*edition) (n int) {
	for _, e := range editions {
		if e != nil {
			n++
		}
	}
	return n
}

func (p *piece) newestAt(moment time.Time) (newest *edition) {
	for _, e := range p.editions {
		if e.Holds(moment) && compareEditions(e, newest) > 0 {
			newest = e
		}
	}
	return newest
}

func (c *collateral) pieces() []*piece {
	return []*piece{&c.tcbInfo, &c.identity, &c.pckCRL, &c.rootCRL}
}

// choose picks editions that are all valid at one moment: as many as can be, and of those the newest.
// What they say of the machine plays no part. It returns the span in which they and the chain are valid.
func (c *collateral) choose() period.Period {
	valid := c.chain.validity()
	allowed := c.asked.Intersect(valid)
	// Spans that overlap do so at the start of one of them.
	moments := []time.Time{allowed.From}
	for _, p := range c.pieces() {
		for _, e := range p.editions {
			if allowed.Holds(e.From) {
				moments = append(moments, e.From)
			}
		}
	}
	best := make([]*edition, len(c.pieces()))
	for _, moment := range moments {
		var set []*edition
		for _, p := range c.pieces() {
			set = append(set, p.newestAt(moment))
		}
		if cmp.Or(cmp.Compare(count(set...), count(best...)), slices.CompareFunc(set, best, compareEditions)) > 0 {
			best = set
		}
	}
	for i, p := range c.pieces() {
		if p.chosen = best[i]; p.chosen != nil {
			valid = valid.Intersect(p.chosen.Period)
		}
	}
	return valid
}

// problem says why no edition was chosen.
func (p *piece) problem(asked period.Period) string {
	if len(p.editions) == 0 {
		return p.name + " " + cmp.Or(p.excuse, "is missing; fetch Intel's collateral for this quote")
	}
	text := p.name + " " + slices.MaxFunc(p.editions, compareEditions).Missed(asked)
	if p.closest >= unsigned {
		return text + ", and another one " + p.excuse
	}
	return text + "; give collateral from the time in question"
}
