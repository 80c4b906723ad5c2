package dashboard

import (
	"context"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/graph"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// holdAgainst adds what a proof cannot show: a later revocation, a copied key, or a log with two histories.
func (c *checked) holdAgainst(s *service, instance entry.Hash) {
	known := s.Audit != nil && slices.ContainsFunc(s.Audit.Instances, func(i audit.Instance) bool { return i.ID == instance })
	if known {
		c.InstanceURL = s.InstanceURL(instance)
	}
	at := slices.IndexFunc(s.Findings, func(f audit.Finding) bool {
		return f.Class == audit.Proof && (f.Instance == instance || (f.Code == audit.SplitView && f.Instance == entry.Hash{}))
	})
	// A probe's receipt proves what the log alone does not show.
	incidents := s.open(audit.Proof)
	raised := slices.IndexFunc(incidents, func(i alert.Incident) bool { return slices.Contains(i.Instances, instance) })
	switch {
	case at >= 0:
		c.overrule(s.Findings[at].Code, s.Findings[at].Message)
	case raised >= 0:
		c.overrule(audit.Code(incidents[raised].Code), incidents[raised].Message)
	case !known:
		c.Tone, c.Standing = unknown, "This monitor has not seen the guard in the log, so it cannot say whether it was revoked. Try again once it has caught up."
	case !s.Standing.View.Fresh():
		c.Tone, c.Standing = unknown, "This monitor knows of no proof against the guard, but its view of the log is not fresh. "+s.Standing.View.Detail
	default:
		c.Standing = "This monitor's audit of the log has no proof against the guard, and no revocation that strikes its records."
	}
}

func (c *checked) overrule(code audit.Code, message string) {
	c.Tone, c.Headline = bad, "The file verifies, but "+lowered(glossOf(code).Title)
	c.Detail, c.Standing = "Do not rely on it before you have read the finding.", message
}

// holdAgainstLog compares the proof's checkpoint with the audited log. A user's proof may be all that shows a second history.
func (c *checked) holdAgainstLog(ctx context.Context, l source, signed []byte) error {
	theirs, err := l.Config().Policy.OpenSigned(signed)
	if err != nil {
		return err
	}
	var tree *log.Tree
	if err := l.Read(ctx, func(r monitor.Reading) error {
		tree = r.Tree
		return nil
	}); err != nil {
		return err
	}
	doubt := "The proof's checkpoint is newer than this monitor's, so the two could not be compared. Try again once it has caught up."
	if tree != nil && theirs.Size <= tree.Head().Size {
		root, unread := tree.RootAt(ctx, theirs.Size)
		switch {
		case unread != nil:
			doubt = "The log cannot be read, so the proof's checkpoint could not be compared with this monitor's. Try again later."
		case root == theirs.Root:
			return nil
		default:
			c.overrule(audit.SplitView, `The log signed this file's checkpoint, and it is not part of the history that this monitor audits. `+
				`This page keeps nothing and raises no alert. Keep the file, and give it at once to "rollcall exhibit export --checkpoint".`)
			return nil
		}
	}
	if c.Tone == good {
		c.Tone, c.Standing = unknown, doubt
	}
	return nil
}

// holdAgainstEach keeps the worst that the audit says of any guard, since a task may outlive one.
func (c *checked) holdAgainstEach(s *service, nodes []graph.Node) {
	order := []tone{good, unknown, bad}
	alone, seen := *c, map[entry.Hash]bool{}
	for i, n := range nodes {
		if seen[n.Instance] {
			continue
		}
		seen[n.Instance] = true
		held := alone
		if held.holdAgainst(s, n.Instance); i == 0 || slices.Index(order, held.Tone) > slices.Index(order, c.Tone) {
			*c = held
		}
	}
	if len(seen) > 1 && c.Tone == good {
		c.InstanceURL, c.Standing = "", "This monitor's audit of the log has no proof against any of the task's guards, and no revocation that strikes their records."
	}
}
