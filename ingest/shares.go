package ingest

import (
	"crypto/sha256"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	// These bound the bytes of entries that are admitted and not yet under a checkpoint, as when the witnesses are
	// down. Verifiers have room of their own, so that no provider can crowd out a nonce.
	servicesBacklog  = 128 << 20
	verifiersBacklog = 8 << 20
	// flightOverhead is what an entry counts beyond its size.
	flightOverhead = 1 << 10
	// burstSeconds is how much of its rate a submitter may save up.
	burstSeconds = 10
)

var (
	errBacklog = errors.New("the log has too many of this submitter's entries waiting for a checkpoint; resend later")
	errRate    = errors.New("this submitter is over the rate that the log allows it; resend later, or ask the log's operator for more")
)

// A submitter is a verifier's key, or a whole service, since a provider can make as many guards' keys as it likes.
// It follows from an entry's signatures, so nobody can spend another's share.
type submitter struct {
	verifier bool
	id       entry.Hash
}

func serviceID(name string) entry.Hash { return sha256.Sum256([]byte(name)) }

// A pool is room for waiting entries. A submitter may hold no more of it than stays free: half if it is alone, and
// a third each if two want all that they can get. So there is room for a newcomer, and none is set aside for the idle.
type pool struct {
	size, used int
	// perSecond is the bytes that each submitter may add, or 0 for any number.
	perSecond int
	shares    map[entry.Hash]*share
}

type share struct {
	pool *pool
	held int
	rate *rate.Limiter
}

func newPool(size, perSecond int) *pool {
	return &pool{size: size, perSecond: perSecond, shares: map[entry.Hash]*share{}}
}

// take makes room for a leaf. It remembers each submitter for good: there are only those that the operator has listed.
func (p *pool) take(id entry.Hash, leafSize int, now time.Time) (*share, error) {
	s := p.shares[id]
	if s == nil {
		s = &share{pool: p}
		if p.perSecond > 0 {
			s.rate = rate.NewLimiter(rate.Limit(p.perSecond), max(burstSeconds*p.perSecond, entry.MaxSize))
		}
		p.shares[id] = s
	}
	cost := leafSize + flightOverhead
	if s.held+cost > p.size-p.used-cost {
		return nil, errBacklog
	}
	if s.rate != nil && !s.rate.AllowN(now, leafSize) {
		return nil, errRate
	}
	s.held, p.used = s.held+cost, p.used+cost
	return s, nil
}

func (s *share) release(leafSize int) {
	s.held -= leafSize + flightOverhead
	s.pool.used -= leafSize + flightOverhead
}
