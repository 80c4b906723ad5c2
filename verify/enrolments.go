package verify

import (
	"fmt"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// maxEnrolments bounds the memory that a log can use up. A thousand guards that enrol every 18 hours take six years.
const maxEnrolments = 3_000_000

var errTooManyEnrolments = fmt.Errorf("a log with %d enrolments before this one %w, or an audit", maxEnrolments, entry.ErrUnsupported)

// enrolments has the copy of each enrolment that an audit judges. What it says of one never changes, so the clones
// of a [Recent] share it. It has one writer.
type enrolments struct {
	limit int

	mu    sync.RWMutex
	first map[shortID]firstLogged
}

// A shortID is half of an identity. Should two collide, the later is refused as a copy.
type shortID [16]byte

func shorten(id entry.Hash) shortID { return shortID(id[:len(shortID{})]) }

type firstLogged struct {
	index uint64
	// staleAt is log time there, in Unix seconds, if its checkpoint was too old by then. Otherwise it is 0.
	staleAt int64
}

func newEnrolments() *enrolments {
	return &enrolments{limit: maxEnrolments, first: map[shortID]firstLogged{}}
}

func (s *enrolments) get(id entry.Hash) (first firstLogged, seen, full bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	first, seen = s.first[shorten(id)]
	return first, seen, len(s.first) >= s.limit
}

// wants reports whether the enrolment is new, and there is room for it.
func (s *enrolments) wants(id entry.Hash) bool {
	_, seen, full := s.get(id)
	return !seen && !full
}

func (s *enrolments) add(id entry.Hash, first firstLogged) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first[shorten(id)] = first
}

// check fails unless the enrolment was first logged at the index, and in time.
func (s *enrolments) check(id entry.Hash, index uint64) error {
	switch first, seen, full := s.get(id); {
	case !seen && full:
		return errTooManyEnrolments
	case first.staleAt != 0:
		return failed(Unapproved, "the enrolment is stale: its checkpoint is over an hour older than log time there, %s", stamp(time.Unix(first.staleAt, 0)))
	case !seen || first.index != index:
		return failed(Enrolment, "the proof holds a later copy of it, and an audit judges the first, at entry %d; build the proof again from the log's tiles", first.index)
	}
	return nil
}
