package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

type verifyFlags struct {
	policyFlags
	bodies bodyFlags
	proofs []string
	limit  *readingLimit
}

func verifyCommand(out *output) *cobra.Command {
	var f verifyFlags
	c := &cobra.Command{
		Use:   "verify --policy FILE --proof FILE... [--request FILE | --messages FILE] [--response FILE | --reply FILE] [--log URL-or-DIR]",
		Short: "Check a response or a conversation against its proofs, offline",
		Long: `Checks a response against its proof: the bytes (--request, --response), or what an SDK leaves of them
(--messages, --reply), or what the proof embeds.

For a conversation, give --proof once for each turn, oldest first, and the last turn's messages and reply.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error { return f.run(c, out) },
	}
	f.add(c)
	c.Flags().StringArrayVar(&f.proofs, "proof", nil, "the proof `file`, or one for each turn"+requiredMark)
	f.bodies.add(c)
	c.Flags().StringVar(&f.log, "log", "", "also read this recent log, a `URL` or folder, to learn of revocations")
	f.limit = readingFlag(c, userTime)
	return c
}

// verified is the JSON of one proof.
type verified struct {
	Verified bool          `json:"verified"`
	Outcome  entry.Outcome `json:"outcome,omitzero"`
	Notes    []string      `json:"notes"`
	*verify.Result
}

func (f *verifyFlags) run(c *cobra.Command, out *output) error {
	if len(f.proofs) == 0 || slices.Contains(f.proofs, "") {
		return fmt.Errorf(`--proof is required; see "%s --help"`, c.CommandPath())
	}
	p, err := f.load()
	if err != nil {
		return err
	}
	turns, err := f.turns()
	if err != nil {
		return err
	}
	results, err := f.check(c, p, turns)
	if err != nil {
		return fmt.Errorf("NOT VERIFIED: %w", err)
	}
	objects := make([]verified, len(results))
	for i, r := range results {
		objects[i] = verified{Verified: true, Notes: explain.Caveats(p, r, verifyAdvice), Result: r}
		if r.Record != nil {
			objects[i].Outcome = r.Record.Outcome
		}
	}
	if len(turns) > 1 {
		printConversation(out, objects, turns)
		return nil
	}
	out.line("%s", verifiedWord(results[0].Simulated))
	printResult(out, results[0], turns[0])
	for _, note := range objects[0].Notes {
		out.paragraph("", "%s", note)
	}
	out.object(objects[0])
	return nil
}

func (f *verifyFlags) turns() ([]verify.Turn, error) {
	if len(f.proofs) > verify.MaxTurns {
		return nil, fmt.Errorf("%d proofs are over the limit of %d", len(f.proofs), verify.MaxTurns)
	}
	bodies, err := f.bodies.load(len(f.proofs))
	if err != nil {
		return nil, err
	}
	turns := make([]verify.Turn, len(f.proofs))
	for i, file := range f.proofs {
		// What is signed sits inside JSON strings, which a change of line ends does not reach.
		text, err := userfile.ReadText(file, entry.MaxProofSize)
		if err != nil {
			return nil, err
		}
		proof, err := entry.ParseProof(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		turns[i] = verify.Turn{Proof: proof, Bodies: bodies[i]}
	}
	return turns, nil
}

// check stays offline unless it is given a log.
func (f *verifyFlags) check(c *cobra.Command, p *policy.Policy, turns []verify.Turn) ([]*verify.Result, error) {
	one := func(r *verify.Result, err error) ([]*verify.Result, error) { return []*verify.Result{r}, err }
	switch offline := !c.Flags().Changed("log"); {
	case offline && len(turns) == 1:
		return one(verify.Check(p, turns[0].Proof, turns[0].Bodies))
	case offline:
		return verify.CheckConversation(p, turns)
	}
	recent, err := f.readRecent(c.Context(), p, f.limit)
	if err != nil {
		return nil, err
	}
	if len(turns) == 1 {
		return one(recent.Check(c.Context(), turns[0].Proof, turns[0].Bodies))
	}
	return recent.CheckConversation(c.Context(), turns)
}

// readRecent reads the log that --log names, for its rulings.
func (f *policyFlags) readRecent(ctx context.Context, p *policy.Policy, limit *readingLimit) (recent *verify.Recent, err error) {
	switch {
	case f.log == "":
		return nil, errors.New("--log names no URL or folder")
	case len(p.Rulers) == 0:
		return nil, errors.New(`the policy lists nobody under "rulings", so no revocation in a log would count; add them, or leave out --log`)
	}
	err = limit.within(ctx, func(ctx context.Context) (err error) {
		recent, err = verify.ReadRecent(ctx, p, f.log)
		return err
	})
	return recent, err
}
