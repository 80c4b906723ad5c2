package report

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// A Checker is what one party brings to the check of another's report. Only the log is needed.
type Checker struct {
	Log    log.Source
	Policy *policy.Policy
	// Signer, unless it is zero, is the only key that may have signed.
	Signer   entry.PublicKey
	Shared   []*Shared
	Progress func(done, total uint64)
}

// A Result is what became of a check.
type Result struct {
	// Confirmed is true if there is neither a failure nor a doubt. It says that the report is true, not that it is good.
	Confirmed bool `json:"confirmed"`
	// Recomputed is true if the log gives the same report under the report's policy.
	Recomputed  bool         `json:"recomputed"`
	Differences []Difference `json:"differences"`
	// SignerKnown is true if the checker named the key, or its policy lists it.
	SignerKnown bool `json:"signer_known"`
	// OwnPolicy is true if the report's policy is the checker's. If the checker has another, they differ as listed.
	OwnPolicy         bool         `json:"own_policy"`
	PolicyDifferences []Difference `json:"policy_differences"`
	// Now is the same period under the checker's policy and with all that the log has now, unless that is the report.
	Now *Summary `json:"now,omitempty"`
	// Failures show that the report is wrong. Doubts are what could not be established.
	Failures []string `json:"failures"`
	Doubts   []string `json:"doubts"`
}

// A Summary is the gist of a period.
type Summary struct {
	Size        uint64        `json:"size"`
	Verdict     audit.Verdict `json:"verdict"`
	Claim       string        `json:"claim"`
	Arose       uint64        `json:"arose"`
	CarriedOver uint64        `json:"carried_over"`
	OverBudget  bool          `json:"over_budget"`
	// Until is set if the summary is only on the part of the period before it, which is all that the report claims.
	Until time.Time `json:"until,omitzero"`
}

type check struct {
	Checker
	Result
	doc *Document
}

func (c *check) fail(format string, args ...any) {
	c.Failures = append(c.Failures, fmt.Sprintf(format, args...))
}

func (c *check) doubt(format string, args ...any) {
	c.Doubts = append(c.Doubts, fmt.Sprintf(format, args...))
}

// Check recomputes a document that [Load] has accepted. An error means that there is no result.
func (checker Checker) Check(ctx context.Context, d *Document) (result *Result, err error) {
	c, r := &check{Checker: checker, doc: d}, d.Report
	theirs, err := r.Policy.policy()
	if err == nil && (theirs.Service(r.Service) == nil || r.Head.Size == 0 || (!r.Until.IsZero() && r.Until.Before(r.From))) {
		err = errors.New("its service, its period or its prefix is impossible")
	}
	if err != nil {
		return nil, fmt.Errorf("%w by its signer: %w", ErrTampered, err)
	}
	c.checkSigner()
	if d.foreignLayout {
		c.doubt("Another release laid out the page and the table, so what they display was not compared with their data. Check report.json alone, and rely on that.")
	}
	if c.Policy != nil {
		if c.PolicyDifferences, err = differences("policy", r.Policy, trustOf(c.Policy)); err != nil {
			return nil, err
		}
		c.OwnPolicy = len(c.PolicyDifferences) == 0
	}

	// One folder serves both audits, if they are under one policy.
	state, err := os.MkdirTemp("", "rollcall-report-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(state)
	options := monitor.AuditOptions{StateDir: state, Size: r.Head.Size, Progress: c.Progress}
	// The log may have changed its keys since. That does not excuse a report whose own checkpoint lacks its quorum.
	if _, err := theirs.Open([]byte(d.Checkpoint)); err == nil {
		options.Later = c.Policy
	}
	var grown bool
	if err := monitor.Inspect(ctx, theirs, c.Log, options, func(reading monitor.Reading) error {
		grown = reading.Checkpoint != nil && reading.Checkpoint.Size > r.Head.Size
		return c.recompute(ctx, reading)
	}); err != nil {
		return nil, err
	}
	options.Size, options.Later = 0, nil
	if c.Policy != nil && !c.OwnPolicy {
		options.StateDir = ""
		err = c.compareWithNow(ctx, c.Policy, options)
	} else if grown {
		err = c.compareWithNow(ctx, theirs, options)
	}
	c.Confirmed = len(c.Failures)+len(c.Doubts) == 0
	return &c.Result, err
}

// checkSigner takes no account of the report's own policy, in which a forger would list their key.
func (c *check) checkSigner() {
	key, err := policy.ParseKey(c.doc.Signer)
	r := c.doc.Report
	switch named := c.Signer != (entry.PublicKey{}); {
	case err != nil:
		c.fail("The signer's key is not acceptable: %v.", err)
	case named && key != c.Signer:
		c.fail("The report is not signed by the key that you named, but by %s.", c.doc.Signer)
	case named, c.Policy != nil && trustOf(c.Policy).roleOf(r.Service, key, r.Head.Size) != "":
		c.SignerKnown = true
	default:
		c.doubt("No policy of yours lists the signer's key, and anyone can make a key with any name. "+
			"Confirm its fingerprint with its owner, then give --signer %s", c.doc.Signer)
	}
}

// seenUnder returns those of the checkpoints seen elsewhere that a policy's log has signed.
func (r *Report) seenUnder(p *policy.Policy) (seen []*policy.Checkpoint) {
	for _, signed := range r.Elsewhere {
		if c, err := p.OpenSigned([]byte(signed)); err == nil {
			seen = append(seen, c)
		}
	}
	return seen
}

func (c *check) recompute(ctx context.Context, reading monitor.Reading) error {
	theirs := c.doc.Report
	reading.View.Elsewhere = theirs.seenUnder(reading.Auditor.Policy())
	ours, err := Make(ctx, reading.Auditor, reading.View, theirs.Request())
	if err != nil {
		return err
	}
	if c.Differences, err = differences("report", theirs, ours); err != nil {
		return err
	}
	if c.Recomputed = len(c.Differences) == 0; !c.Recomputed {
		c.fail("The log does not give this report, even under the report's own policy.")
	}
	if err := c.checkCheckpoint(ctx, reading); err != nil {
		return err
	}
	opened, err := ours.Open(reading.Auditor, c.Shared)
	if err != nil {
		return err
	}
	for i, h := range c.doc.Hidden {
		at := slices.IndexFunc(opened, func(o HiddenChanges) bool { return o.Declaration == h.Declaration })
		if at < 0 {
			c.doubt("The changes in the hidden configuration of declaration %s were not checked. "+
				"Give --shared with the provider's files for it and for declaration %s.", h.Declaration.Short(), h.Previous.Short())
			continue
		}
		found, err := differences(fmt.Sprintf("hidden_changes[%d]", i), h, opened[at])
		if err != nil {
			return err
		}
		if c.Differences = append(c.Differences, found...); len(found) > 0 {
			c.fail("The provider's files do not give the changes that are listed for declaration %s.", h.Declaration.Short())
		}
	}
	return nil
}

// checkCheckpoint tells a signer who was shown another history from one who made it up.
func (c *check) checkCheckpoint(ctx context.Context, reading monitor.Reading) error {
	shown, err := reading.Auditor.Policy().OpenSigned([]byte(c.doc.Checkpoint))
	switch {
	case err != nil || shown.Size < c.doc.Report.Head.Size:
		c.fail("The report's checkpoint is not one by which the log vouches for its %d entries.", c.doc.Report.Head.Size)
	case shown.Size <= reading.Checkpoint.Size:
		root, err := reading.Tree.RootAt(ctx, shown.Size)
		if err != nil {
			return err
		}
		if root != shown.Root {
			c.fail("split-view: the log signed two histories. The report's checkpoint of size %d is not part of the one that you were shown. "+
				"That blames the log, and not the signer.", shown.Size)
		}
	}
	return nil //nolint:nilerr // A checkpoint that does not open is a failure of the report.
}
