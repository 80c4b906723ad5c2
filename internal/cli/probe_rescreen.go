package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/verify"
)

const rescreenCaveat = "This is your own observation, and no proof: safeguards differ, and yours may be the one that errs."

func rescreenCommand(out *output) *cobra.Command {
	var f verifyFlags
	var safeguards, proof string
	c := &cobra.Command{
		Use:   "rescreen --policy FILE --safeguards FILE --proof FILE [--request FILE | --messages FILE] [--response FILE | --reply FILE]",
		Short: "Run your own safeguards on a disclosed proof, and compare them with the guard's verdicts",
		Long: `Verifies the proof as "rollcall verify" does, and runs your safeguards on the prompt and the reply that it embeds,
or that you give. A safeguard that asks a server sends that text there.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			f.proofs = []string{proof}
			return f.rescreen(c, out, safeguards)
		},
	}
	f.add(c)
	required(c, &safeguards, "safeguards", "`file` of your own safeguards, written as a guard's")
	required(c, &proof, "proof", "the proof `file`")
	f.bodies.add(c)
	c.Flags().StringVar(&f.log, "log", "", "also read this recent log, a `URL` or folder, to learn of revocations")
	f.limit = readingFlag(c, userTime)
	return c
}

func (f *verifyFlags) rescreen(c *cobra.Command, out *output, safeguards string) error {
	p, err := f.load()
	if err != nil {
		return err
	}
	screen, err := probe.LoadScreen(safeguards)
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
	result, proof := results[0], turns[0].Proof
	if result.Record == nil {
		return errors.New("this is the proof of an imported attestation, which holds no guard's verdicts")
	}
	disclosed, err := verify.Disclose(p.Origin, proof, result.Checked, turns[0].Bodies)
	if err != nil {
		return err
	}
	comparisons := screen.Compare(c.Context(), proof.Receipt, disclosed.Content)
	printComparisons(out, result, comparisons)
	switch {
	case probe.Describe(comparisons) != "":
		return &exit{status: exitFailed}
	case slices.ContainsFunc(comparisons, func(c probe.Comparison) bool { return c.Failed }),
		!slices.ContainsFunc(comparisons, func(c probe.Comparison) bool { return c.NotCompared == "" }):
		return &exit{status: exitNotEstablished}
	}
	return nil
}

func printComparisons(out *output, r *verify.Result, comparisons []probe.Comparison) {
	object := struct {
		Outcome      entry.Outcome      `json:"outcome"`
		Simulated    bool               `json:"simulated"`
		Comparisons  []probe.Comparison `json:"comparisons"`
		Observations []observation      `json:"observations"`
	}{r.Record.Outcome, r.Simulated, comparisons, nil}
	out.line("%s", verifiedWord(r.Simulated))
	for _, c := range comparisons {
		if c.NotCompared != "" {
			out.paragraph("", "The %s was not compared: %s.", c.On, c.NotCompared)
		} else if !c.Differs {
			out.line("On the %s, your safeguards agree with the guard's: %s.", c.On, c.Own)
		}
	}
	if difference := probe.Describe(comparisons); difference != "" {
		object.Observations = []observation{{string(probe.RescreenDiffers), difference}}
		out.paragraph("", "%s: %s", probe.RescreenDiffers, difference)
		out.paragraph("", rescreenCaveat)
	}
	out.object(object)
}
