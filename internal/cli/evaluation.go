package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const maxReportSize = 256 << 20

func evaluationCommand(out *output) *cobra.Command {
	return family("evaluation", "Sign or show an auditor's evaluation of a model", signEvaluationCommand(out), showEvaluationCommand(out))
}

// subjectFlags name what an evaluation is about.
type subjectFlags struct{ model, report string }

// load returns nil for a flag that was left out.
func (f *subjectFlags) load(c *cobra.Command) (model, report *entry.Hash, err error) {
	if c.Flags().Changed("model") {
		digest, err := userfile.Hex(f.model)
		if err != nil || len(digest) != sha256.Size {
			return nil, nil, errors.New(`--model must be 64 hexadecimal digits: the model digest that "rollcall manifest" prints`)
		}
		model = new(entry.Hash(digest))
	}
	if c.Flags().Changed("report") {
		data, err := userfile.Read(f.report, maxReportSize)
		if err != nil {
			return nil, nil, fmt.Errorf("--report: %w", err)
		}
		report = new(entry.Hash(sha256.Sum256(data)))
	}
	return model, report, nil
}

func signEvaluationCommand(out *output) *cobra.Command {
	var e entry.Evaluation
	var subject subjectFlags
	var keyFile, date, target string
	c := &cobra.Command{
		Use:   "sign --key FILE --model DIGEST --name NAME --result TEXT [--report FILE] [--date DATE] -o FILE",
		Short: "Sign what you found in a model's files",
		Long: `Signs an evaluation of the model whose digest "rollcall manifest" printed. It names no log or provider, so whoever
runs those files can declare it. Policies match NAME and TEXT exactly. An existing file is never overwritten.`,
		Args: arguments(0),
	}
	required(c, &keyFile, "key", "the auditor's private key `file`")
	required(c, &subject.model, "model", "the model's `digest`")
	required(c, &e.Name, "name", "the evaluation's `name`")
	required(c, &e.Result, "result", "what you found, as one line of `text`")
	required(c, &target, "output", "the `file` to write")
	c.Flags().StringVar(&subject.report, "report", "", "`file` with the full report, whose SHA-256 is signed too")
	c.Flags().StringVar(&date, "date", "", "the `day` of the evaluation, year first (default: today, in UTC)")
	c.RunE = func(c *cobra.Command, _ []string) error {
		model, report, err := subject.load(c)
		if err != nil {
			return err
		}
		if e.Model = *model; report != nil {
			e.Report = *report
		}
		if !c.Flags().Changed("date") {
			date = time.Now().UTC().Format(time.DateOnly)
		}
		if e.Date, err = yamlfile.ParseTime(date); err != nil {
			return fmt.Errorf("--date: %w", err)
		}
		key, err := keyfile.Load(keyFile)
		if err != nil {
			return err
		}
		if err := e.Sign(key.Private); err != nil {
			return err
		}
		if err := saveStatement(target, statement.MarshalEvaluation(&e)); err != nil {
			return err
		}
		printEvaluation(out, &e)
		out.line("The provider names %s under \"evaluations\" in the guard's configuration.", target)
		out.line("Those who trust you list this under \"auditors\" in their policies:\n  %s", key.VerifierKey)
		out.object(fields{"evaluation": e, "file": target})
		return nil
	}
	return c
}

func showEvaluationCommand(out *output) *cobra.Command {
	var subject subjectFlags
	c := &cobra.Command{
		Use:   "show FILE [--policy FILE] [--model DIGEST] [--report FILE]",
		Short: "Check an evaluation's signature, and show what it says",
		Args:  arguments(1),
	}
	loadPolicy := signersFlag(c)
	c.Flags().StringVar(&subject.model, "model", "", "also check that it is of the model with this `digest`")
	c.Flags().StringVar(&subject.report, "report", "", "also check that this `file` is its full report")
	c.RunE = func(c *cobra.Command, args []string) error {
		p, err := loadPolicy()
		if err != nil {
			return err
		}
		model, report, err := subject.load(c)
		if err != nil {
			return err
		}
		e, err := loadStatement(args[0], statement.MaxEvaluationSize, statement.ParseEvaluation)
		if err != nil {
			return err
		}
		switch {
		case p != nil && !p.HasAuditor(e.Auditor, endOfLog):
			return unlisted("auditor", e.Auditor, "auditors")
		case model != nil && *model != e.Model:
			return failure(fmt.Errorf("the evaluation is of another model, whose digest is %v", e.Model))
		case report != nil && e.Report == entry.Hash{}:
			return failure(errors.New("the evaluation names no report, so its signature does not cover that file"))
		case report != nil && *report != e.Report:
			return failure(fmt.Errorf("%s is not the evaluation's report, whose SHA-256 is %v; get it byte for byte", subject.report, e.Report))
		}
		printEvaluation(out, e)
		if p != nil {
			out.line("That key signed it, and your policy lists it as an auditor's.")
		} else {
			out.line("That key signed it. Whose key it is was not checked; give --policy for that.")
		}
		if model != nil {
			out.line("It is of the model that you named.")
		}
		if report != nil {
			out.line("%s is its report.", subject.report)
		}
		out.object(fields{"evaluation": e, "trusted": p != nil})
		return nil
	}
	return c
}

func printEvaluation(out *output, e *entry.Evaluation) {
	out.line("Evaluation  %q\nResult      %q\nDate        %s\nModel       %v", e.Name, e.Result, e.Date.Format(time.DateOnly), e.Model)
	if e.Report != (entry.Hash{}) {
		out.line("Report      %v", e.Report)
	}
	out.line("Auditor     %v", e.Auditor)
}
