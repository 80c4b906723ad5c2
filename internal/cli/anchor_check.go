package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// How an anchored checkpoint compares with the log.
const (
	anchorAgrees    = "agrees"
	anchorUndecided = "undecided"
	anchorConflicts = string(audit.SplitView)
)

// A checkedAnchor is the result for one file.
type checkedAnchor struct {
	File     string    `json:"file"`
	Verified bool      `json:"verified"`
	Anchor   *anchored `json:"anchor,omitzero"`
	Problem  string    `json:"problem,omitempty"`
	// Log is how it compares, and Reason why, unless it agrees.
	Log    string `json:"log,omitempty"`
	Reason string `json:"reason,omitempty"`

	status int
	// signed is the tree that the log signed. It binds the log even if the rest of the file is false.
	signed *entry.Head
}

func anchorCheckCommand(out *output) *cobra.Command {
	var flags policyFlags
	var rekorKey string
	var compare bool
	c := &cobra.Command{
		Use:   "check FILE-or-DIR... --policy FILE --rekor-key FILE [--compare]",
		Short: "Verify anchors offline, and compare them with the log",
		Long: `Verifies each anchor's checkpoint under your policy, and Rekor's inclusion proof and signatures under your Rekor
key. It never contacts Rekor, and reads the log only with --compare.

Exit status: 0 all is well; 1 an anchor does not verify, or the log has signed two histories;
2 a file cannot be read; 3 an anchor could not be compared with the log.`,
		Args: atLeastOneArgument,
	}
	flags.add(c)
	flags.addLog(c)
	required(c, &rekorKey, "rekor-key", rekorKeyUsage)
	c.Flags().BoolVar(&compare, "compare", false, "check that each anchored checkpoint is part of the log; --log implies this")
	c.RunE = func(c *cobra.Command, args []string) error {
		p, err := flags.load()
		if err != nil {
			return err
		}
		keys, err := anchor.LoadKeys(rekorKey)
		if err != nil {
			return err
		}
		files, err := anchorFiles(args)
		if err != nil {
			return err
		}
		results := make([]*checkedAnchor, len(files))
		for i, file := range files {
			if err := c.Context().Err(); err != nil {
				return err
			}
			results[i] = checkAnchor(file, p, keys)
		}
		if compare = compare || c.Flags().Changed("log"); compare {
			if err := compareAnchors(c.Context(), out, p, results); err != nil {
				return err
			}
		}
		compareAmong(results)
		return &exit{status: printAnchors(out, results, compare)}
	}
	return c
}

// anchorFiles replaces each folder by its anchors. The first file of each gap is listed too, and so is reported.
func anchorFiles(args []string) (files []string, err error) {
	for _, arg := range args {
		if info, err := os.Stat(arg); err != nil || !info.IsDir() {
			files = append(files, arg)
			continue
		}
		numbers, err := anchor.Numbers(arg)
		if err != nil {
			return nil, err
		}
		if len(numbers) == 0 {
			return nil, fmt.Errorf("%s holds no anchors, whose names are like %s", arg, anchor.FileName(1))
		}
		next := uint64(1)
		for _, n := range numbers {
			if n != next {
				files = append(files, filepath.Join(arg, anchor.FileName(next)))
			}
			files, next = append(files, filepath.Join(arg, anchor.FileName(n))), n+1
		}
	}
	return files, nil
}

func checkAnchor(file string, p *policy.Policy, keys anchor.Keys) *checkedAnchor {
	r := &checkedAnchor{File: file}
	a, err := anchor.Load(file)
	if err != nil {
		r.Problem, r.status = err.Error(), statusOf(err)
		return r
	}
	c, err := a.Verify(p, keys)
	if err == nil {
		r.Verified, r.Anchor = true, describeAnchor(a, c)
	} else {
		r.Problem, r.status = fmt.Sprintf("%s: %v", file, err), exitFailed
		c, _ = p.OpenSigned([]byte(a.Checkpoint))
	}
	if c != nil {
		r.signed = &c.Head
	}
	return r
}

func compareAnchors(ctx context.Context, out *output, p *policy.Policy, results []*checkedAnchor) error {
	var ours *policy.Checkpoint
	source, signed, obstacle := readCheckpoint(ctx, out, p)
	if source == nil {
		return obstacle
	}
	if obstacle == nil {
		ours, obstacle = p.OpenSigned(signed)
	}
	var tree *log.Tree
	if ours != nil {
		tree = log.NewTree(source, ours.Head)
	}
	rootAt := func(size uint64) (root entry.Hash, err error) {
		switch {
		case ours != nil && size == ours.Size:
			return ours.Root, nil
		case obstacle != nil:
			return root, obstacle
		case size > ours.Size:
			return root, fmt.Errorf("the log shows only %d entries, so it is behind or is withholding the rest", ours.Size)
		}
		if root, err = tree.RootAt(ctx, size); errors.Is(err, log.ErrUnreachable) {
			obstacle = err // The others need not wait for the same time-out.
		}
		return root, err
	}
	for _, r := range results {
		if r.signed == nil {
			continue
		}
		switch root, err := rootAt(r.signed.Size); {
		case err != nil:
			r.Log, r.Reason = anchorUndecided, err.Error()
		case root == r.signed.Root:
			r.Log = anchorAgrees
		default:
			r.Log, r.Reason = anchorConflicts, fmt.Sprintf(
				"the log has signed two histories: this checkpoint of size %d is not part of the one of size %d that it shows", r.signed.Size, ours.Size)
		}
	}
	return nil
}

// compareAmong finds two roots of one size, which need no log to compare.
func compareAmong(results []*checkedAnchor) {
	first := map[uint64]*checkedAnchor{}
	for _, r := range results {
		if r.signed == nil {
			continue
		}
		if other := first[r.signed.Size]; other == nil {
			first[r.signed.Size] = r
		} else if other.signed.Root != r.signed.Root && other.Log != anchorConflicts && r.Log != anchorConflicts {
			r.Log, r.Reason = anchorConflicts, fmt.Sprintf("the log has signed two histories: %s has another root for size %d", other.File, r.signed.Size)
		}
	}
}

// printAnchors returns the exit status. A failed check comes before an unreadable file, and that before a doubt.
func printAnchors(out *output, results []*checkedAnchor, compared bool) (status int) {
	worsen := func(to int) {
		if to != exitOK && (status == exitOK || to < status) {
			status = to
		}
	}
	for _, r := range results {
		if worsen(r.status); r.Verified {
			out.line("VERIFIED %s: %v", r.File, r.Anchor)
		} else {
			out.line("NOT VERIFIED %s", r.Problem)
		}
		switch r.Log {
		case anchorAgrees:
			out.line("  Its checkpoint is part of the log.")
		case anchorUndecided:
			out.line("  It could not be compared with the log: %s.", r.Reason)
			worsen(exitNotEstablished)
		case anchorConflicts:
			out.line("  %s: %s.", audit.SplitView, r.Reason)
			worsen(exitFailed)
		}
	}
	if !compared {
		out.line("The log was not read. Add --compare to check that it still holds what was anchored.")
	}
	out.object(fields{"compared": compared, "anchors": results})
	return status
}
