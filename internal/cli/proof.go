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
	timeout         *duration
}

func proofCommand(out *output) *cobra.Command {
	var f proofFlags
	c := &cobra.Command{
		Use:   "proof --policy FILE --receipt FILE -o PROOF [--include PARTS]",
		Short: "Turn a receipt into a proof that can be checked offline",
		Long: `Fetches the proof that a receipt's record is in the log, waiting a while if it is not there yet.

The proof holds no prompt or reply, but whoever has it can confirm a guess at them. To hand it on, use --include:
it embeds the parts that you name (request, response, prompt, reply, details) and seals all others.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error { return f.run(c, out) },
	}
	f.add(c)
	f.addLog(c)
	f.bodies.add(c)
	required(c, &f.receipt, "receipt", "`file` with the receipt in base64, the saved headers, a saved stream, or an earlier proof")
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
	saved, err := userfile.Read(f.receipt, verify.MaxBodySize)
	if err != nil {
		return err
	}
	receipt, err := verify.ReadReceipt(saved)
	if err != nil {
		return fmt.Errorf("%s: %w", f.receipt, err)
	}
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
		"index": result.Index, "outcome": receipt.Record.Outcome, "simulated": result.Simulated})
	return nil
}

func partNames(typed []string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(typed, ",")), func(r rune) bool { return strings.ContainsRune(",; ", r) })
}

// fetchProof asks at least once, and again while the answer may change and there is time left.
func fetchProof(ctx context.Context, out *output, p *policy.Policy, receipt *entry.Receipt, patience time.Duration) (proof *entry.Proof, err error) {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err = readLog(out, p, func(location string) (err error) {
			proof, err = verify.Fetch(ctx, p, location, receipt)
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
