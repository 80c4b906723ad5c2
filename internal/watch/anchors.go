package watch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
)

const (
	anchorsState = "anchors/"
	// maxWaitingAnchors bounds, for each folder, the checkpoints that are read and not yet compared.
	maxWaitingAnchors = 64
)

// Anchors is how a folder of anchors stands. Its Size is that of the last checkpoint in it that the log signed.
type Anchors struct {
	Other
	// Read counts its anchors. Unverified counts those that lack a quorum or a true record from Rekor, and Flaw is
	// what is wrong with the last of them.
	Read       uint64 `json:"read"`
	Unverified uint64 `json:"unverified"`
	Flaw       string `json:"flaw,omitempty"`
	// Anchored is Rekor's time for the last anchor that verified.
	Anchored time.Time `json:"anchored,omitzero"`
}

// anchorProgress is what the monitor remembers of a folder. The count and the checkpoints that it has passed are
// stored in one step, so a kill skips none.
type anchorProgress struct {
	// Trust identifies the policy and the Rekor keys under which the folder was read.
	Trust entry.Hash
	anchorTally
	// Waiting are not compared yet. Unlike a witness's, each counts, since the next need not extend it.
	Waiting  []undecided
	Conflict bool
}

type anchorTally struct {
	Read uint64
	// Last identifies the last anchor that was read, which shows when the folder has been replaced.
	Last             entry.Hash
	Signed           bool
	Size, Unverified uint64
	Flaw             string
	Anchored         time.Time `json:",omitzero"`
}

// An anchorFolder passes between two goroutines under Log.mu: the reader's while fetched is nil, and then the poll's.
type anchorFolder struct {
	location string
	status   *Anchors
	progress anchorProgress
	fetched  *anchorBatch
}

func (l *Log) openAnchors() error {
	config := l.config.Anchors
	keys := slices.SortedFunc(maps.Keys(config.Keys), func(a, b entry.Hash) int { return slices.Compare(a[:], b[:]) })
	trust := entry.Hash(sha256.Sum256(fmt.Append(nil, l.policy.Digest(), keys)))
	l.status.Anchors = make([]Anchors, len(config.Folders))
	for i, location := range config.Folders {
		name := folderName(location)
		l.status.Anchors[i].Other = Other{Name: name, Agreement: Unasked, from: "the anchors at " + name}
		f := &anchorFolder{location: location, status: &l.status.Anchors[i]}
		if err := l.load(anchorsState+name, &f.progress); err != nil {
			return err
		}
		if f.progress.Trust != trust {
			f.progress.Trust, f.progress.anchorTally = trust, anchorTally{}
		}
		l.anchors = append(l.anchors, f)
	}
	return nil
}

// compareAnchors holds what was read of each folder against the log.
func (l *Log) compareAnchors(ctx context.Context, r *round) error {
	for _, f := range l.anchors {
		l.mu.Lock()
		progress, batch, status := f.progress, f.fetched, *f.status
		l.mu.Unlock()
		if batch == nil {
			continue
		}
		before := progress
		progress.anchorTally, progress.Waiting = batch.tally, nil
		for _, u := range slices.Concat(before.Waiting, batch.checkpoints) {
			c := l.openSaved(u.Note)
			if c == nil {
				continue
			}
			agreement, err := l.compare(ctx, r, status.from, c)
			if err != nil {
				return err
			}
			if progress.Conflict = progress.Conflict || agreement == Conflicts; agreement == Undecided {
				progress.Waiting = append(progress.Waiting, u)
			}
		}
		// Like any other view, one that the log never reaches makes it stale.
		if len(progress.Waiting) > 0 && l.views.Undecided[status.from] == nil {
			l.views.Undecided[status.from] = new(progress.Waiting[0])
		}
		if progress.anchorTally != before.anchorTally || len(batch.checkpoints) > 0 || len(progress.Waiting) != len(before.Waiting) {
			if err := l.alerts.Update(func(c *alert.Change) { c.Save(anchorsState+status.Name, progress) }); err != nil {
				return err
			}
		}
		l.noteAnchors(&status, progress, batch)
		l.setStatus(func(*Snapshot) { f.progress, f.fetched, *f.status = progress, nil, status })
	}
	return nil
}

func (l *Log) noteAnchors(s *Anchors, p anchorProgress, batch *anchorBatch) {
	problem := ""
	switch {
	case batch.obstacle != nil:
		problem = batch.obstacle.Error()
	case p.Read == 0:
		problem = "it holds no anchors"
	case !p.Signed:
		problem = "none of its anchors is of this log"
	default:
		s.Answered = batch.at
	}
	if problem != "" && s.Problem == "" {
		l.logger.Warn("a folder of anchors is silent", "folder", s.Name, "problem", problem)
	}
	if p.Flaw != "" && p.Flaw != s.Flaw {
		l.logger.Warn("an anchor does not verify", "folder", s.Name, "problem", p.Flaw)
	}
	s.Problem, s.Size, s.Read, s.Unverified, s.Flaw, s.Anchored = problem, p.Size, p.Read, p.Unverified, p.Flaw, p.Anchored
	switch {
	case p.Conflict:
		s.Agreement = Conflicts
	case problem != "":
		s.Agreement = Silent
	case len(p.Waiting) > 0:
		s.Agreement = Undecided
	default:
		s.Agreement = Agrees
	}
}
