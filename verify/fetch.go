package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/redact"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// ErrPending means that the log shows no record of the receipt yet. One that stays pending is being withheld,
// or belongs to a guard that was lost.
var ErrPending = errors.New("the log has no record of this receipt yet")

// Fetch asks the log at a URL or in a folder for a receipt's proof, once. The log is told only the instance and
// the ticket. Call it again after [ErrPending] or [log.ErrUnreachable].
//
// Fetch checks that the proof is authentic, and that the guard saw the same log. Whether the policy approves
// the guard is left to [Check]. With an [Equivocation] or a [SplitView] it also returns the proof, as evidence,
// if it found a record of the ticket.
func Fetch(ctx context.Context, p *policy.Policy, location string, receipt *entry.Receipt) (*entry.Proof, error) {
	source, err := log.NewSource(location)
	if err != nil {
		return nil, err
	}
	proof, err := lookUp(ctx, location, receipt)
	// A record that went into another history would stay pending for ever.
	if errors.Is(err, errNoLookup) || (errors.Is(err, ErrPending) && seemsForked(ctx, p, source, receipt.Head)) {
		s, err := newSearcher(ctx, p, source)
		if err != nil {
			return nil, err
		}
		return s.fetch(ctx, p, receipt)
	}
	if err != nil {
		return nil, err
	}
	return authenticate(ctx, p, source, proof, receipt)
}

// fetch is [Fetch] from the tiles alone.
func (s *searcher) fetch(ctx context.Context, p *policy.Policy, receipt *entry.Receipt) (*entry.Proof, error) {
	proof, err := s.search(ctx, p, receipt)
	if err != nil {
		return nil, aboutTiles(err)
	}
	return authenticate(ctx, p, s.source, proof, receipt)
}

// authenticate adds the receipt to a proof from the log, and checks that both are of one history.
func authenticate(ctx context.Context, p *policy.Policy, source log.Source, proof *entry.Proof, receipt *entry.Receipt) (*entry.Proof, error) {
	proof.Receipt, proof.Content = receipt, nil
	c, err := checkChain(p, proof, nil)
	if err == nil {
		err = checkHead(ctx, log.NewTree(source, c.checkpoint.Head), receipt.Head)
	}
	if err != nil && !isEvidence(err) {
		return nil, aboutTiles(err)
	}
	return proof, err
}

func isEvidence(err error) bool { return isAbout(err, Equivocation, SplitView) }

func isAbout(err error, subjects ...Subject) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(subjects, failure.Subject)
}

// checkHead fails if the tree contradicts a head. One that the tree has yet to reach passes.
func checkHead(ctx context.Context, tree *log.Tree, head entry.Head) error {
	if head.Size > tree.Head().Size {
		return nil
	}
	root, err := tree.RootAt(ctx, head.Size)
	if err == nil && root != head.Root {
		return splitView(head)
	}
	return err
}

// seemsForked accuses nobody yet: the head is from a receipt whose signature has not been checked.
func seemsForked(ctx context.Context, p *policy.Policy, source log.Source, head entry.Head) bool {
	s, err := newSearcher(ctx, p, source)
	return err == nil && isEvidence(checkHead(ctx, s.tree, head))
}

func aboutTiles(err error) error {
	if _, ok := errors.AsType[*log.TileError](err); ok {
		return &Error{Tile, err}
	}
	return err
}

var errNoLookup = errors.New("the log serves tiles only")

const (
	// answerTimeout leaves a caller time for another front end, when one hangs.
	answerTimeout = 15 * time.Second
	lookupTimeout = 30 * time.Second
	maxLookupSize = (4 + entry.MaxBlobs + entry.MaxApprovals) * entry.MaxInclusionSize
)

func lookUp(ctx context.Context, location string, r *entry.Receipt) (*entry.Proof, error) {
	data, err := askLookup(ctx, location, maxLookupSize, r.Instance.String(), strconv.FormatUint(r.Record.Ticket, 10))
	if err != nil {
		return nil, err
	}
	proof, err := entry.ParseProof(data)
	if err != nil {
		return nil, fmt.Errorf("%w: its lookup answered with something other than a proof: %w", log.ErrUnreachable, err)
	}
	return proof, nil
}

func askLookup(ctx context.Context, location string, limit int64, subject ...string) ([]byte, error) {
	return log.AskFrontEnds(ctx, location, func(frontEnd string) ([]byte, error) { return askFrontEnd(ctx, frontEnd, limit, subject...) })
}

func askFrontEnd(ctx context.Context, location string, limit int64, subject ...string) ([]byte, error) {
	if !strings.Contains(location, "://") {
		return nil, errNoLookup
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	target, err := url.JoinPath(location, append([]string{"proof"}, subject...)...)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	silence := time.AfterFunc(answerTimeout, cancel)
	resp, err := http.DefaultClient.Do(req)
	if !silence.Stop() && err != nil {
		err = fmt.Errorf("its lookup gave no answer within %v", answerTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", log.ErrUnreachable, redact.Error(err))
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusAccepted:
		return nil, ErrPending
	case http.StatusNotFound, http.StatusForbidden:
		// A static host has no such route. And if the lookup denies the ticket, the tiles have the last word.
		return nil, errNoLookup
	default:
		return nil, fmt.Errorf("%w: its lookup answered with status %d", log.ErrUnreachable, resp.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", log.ErrUnreachable, err)
	}
	return data, nil
}
