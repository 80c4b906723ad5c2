package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

type proofFlags struct {
	policyFlags
	bodies          bodyFlags
	receipt, output string
	include         []string
	node            int
	timeout         *duration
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
	if err := checkOutput(f.output, append(f.bodies.files(), f.file, f.receipt)...); err != nil {
		return err
	}

	proof, verdict := fetchProof(c.Context(), out, p, receipt, f.timeout.Duration)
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
	out.object(map[string]any{"proof": f.output, "instance": receipt.Instance, "ticket": receipt.Record.Ticket,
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

func fetchProof(ctx context.Context, out *output, p *policy.Policy, receipt *entry.Receipt, patience time.Duration) (*entry.Proof, error) {
	return awaitLog(ctx, out, p, patience, func(location string) (*entry.Proof, error) { return verify.Fetch(ctx, p, location, receipt) })
}

// awaitLog asks at least once, and again while the answer may change and there is time left.
func awaitLog[T any](ctx context.Context, out *output, p *policy.Policy, patience time.Duration, fetch func(location string) (*T, error)) (proof *T, err error) {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err = readLog(out, p, func(location string) (err error) {
			proof, err = fetch(location)
			return err
		})
		pending := errors.Is(err, verify.ErrPending)
		switch {
		case !pending && !errors.Is(err, log.ErrUnreachable):
			return proof, err
		case time.Now().After(deadline) && pending:
			return nil, fmt.Errorf("%w, after %v; keep the receipt and try again. If that lasts, the record was withheld or lost, or the receipt is damaged or for another log", err, patience)
		case time.Now().After(deadline):
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(pause):
		}
	}
}

// saveProof writes for the owner only, since a proof holds the salts that keep a prompt from being guessed.
func saveProof(path string, proof *entry.Proof) error {
	data, err := proof.Marshal()
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o600)
}
