package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/verify"
)

type proofFlags struct {
	policyFlags
	bodies          bodyFlags
	receipt, output string
	include         []string
	node            int
	timeout         *duration
	limit           *readingLimit
}

func proofCommand(out *output) *cobra.Command {
	var f proofFlags
	c := &cobra.Command{
		Use:   "proof --policy FILE --receipt FILE [--node N] -o PROOF [--include PARTS]",
		Short: "Turn a receipt into a proof that can be checked offline",
		Long: `Fetches the proof that a receipt's record is in the log, waiting a while if it is not there yet.

The proof holds no prompt or reply, but whoever has it can confirm a guess at them. To hand it on, use --include:
it embeds the parts that you name (request, response, prompt, reply, details) and seals all others.

For one step of an agent's task, give the task's file with --node. It supplies the parts manifest, arguments
and result.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error { return f.run(c, out) },
	}
	f.add(c)
	f.addLog(c)
	f.bodies.add(c)
	required(c, &f.receipt, "receipt", "`file` with the receipt in base64, the saved headers, a saved stream, a tool's result, or an earlier proof")
	c.Flags().IntVar(&f.node, "node", 0, "take the receipt from the node with this `number` in the task file that --receipt names")
	required(c, &f.output, "output", "the proof `file` to write")
	c.Flags().StringSliceVar(&f.include, "include", nil, "the `parts` to disclose, separated by commas; needs their content")
	f.timeout = timeoutFlag(c)
	f.limit = readingFlag(c, userTime)
	return c
}

func (f *proofFlags) run(c *cobra.Command, out *output) error {
	p, err := f.load()
	if err != nil {
		return err
	}
	saved, err := f.loadReceipt(c.Flags().Changed("node"))
	if err != nil {
		return err
	}
	receipt := saved.Receipt
	kept, err := f.bodies.load(1)
	if err != nil {
		return err
	}
	bodies := kept[0]
	if err := proofOutput.check(f.output, append(f.bodies.files(), f.file, f.receipt)...); err != nil {
		return err
	}

	proof, verdict := awaitLog(c.Context(), out, p, f.timeout.Duration, f.limit, func(ctx context.Context, location string) (*entry.Proof, error) {
		return verify.Fetch(ctx, p, location, receipt)
	})
	if proof == nil {
		return verdict
	}
	var result *verify.Result
	if verdict == nil {
		result, verdict = verify.Check(p, proof, bodies)
	}
	// A proof that only the policy, or the guard's own conduct, fails is evidence, and is kept.
	if check, ok := errors.AsType[*verify.Error](verdict); ok && slices.Contains(bodySubjects, check.Subject) {
		return verdict
	}
	if c.Flags().Changed("include") {
		proof.Content = saved.Content
		if proof, err = verify.Disclose(p.Origin, proof, partNames(f.include), bodies); err != nil {
			return err
		}
	}
	if err := saveProof(f.output, proof); err != nil {
		return err
	}
	if verdict != nil {
		return fmt.Errorf("%w (the proof is saved in %s)", verdict, f.output)
	}
	out.line("Ticket %d of instance %s is in the log at entry %d. The proof is in %s.", receipt.Record.Ticket, receipt.Instance.Short(), result.Index, f.output)
	if result.Simulated {
		out.line(simulatedWarning)
	}
	out.object(fields{"proof": f.output, "instance": receipt.Instance, "ticket": receipt.Record.Ticket,
		"index": result.Index, "kind": receipt.Record.Kind, "outcome": receipt.Record.Outcome, "simulated": result.Simulated})
	return nil
}

func (f *proofFlags) loadReceipt(ofTask bool) (saved entry.TaskNode, err error) {
	if ofTask {
		task, err := loadTask(f.receipt)
		if err != nil {
			return saved, err
		}
		if f.node < 0 || f.node >= len(task.Nodes) {
			return saved, fmt.Errorf("--node is %d, and %s has the nodes 0 to %d", f.node, f.receipt, len(task.Nodes)-1)
		}
		return task.Nodes[f.node], nil
	}
	data, err := userfile.Read(f.receipt, verify.MaxBodySize)
	if err != nil {
		return saved, err
	}
	if saved.Receipt, err = verify.ReadReceipt(data); err != nil {
		return saved, fmt.Errorf("%s: %w", f.receipt, err)
	}
	return saved, nil
}

func partNames(typed []string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(typed, ",")), func(r rune) bool { return strings.ContainsRune(",; ", r) })
}

// saveProof writes for the owner only, since a proof holds the salts that keep a prompt from being guessed.
func saveProof(path string, proof *entry.Proof) error {
	data, err := proof.Marshal()
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o600)
}
