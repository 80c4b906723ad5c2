package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const periodHelp = `A period is in UTC, and may be written as 2026-01, "January 2026", 2026-Q1, 2026, 2026-01-31, "31 Jan 2026",
"last month" or "yesterday". --to includes the day or month that it names. --from and --to also take a moment,
such as 2026-01-31T22:00+01:00. Without any of these, the report is on the whole log.`

func reportCommand(out *output) *cobra.Command {
	c := &cobra.Command{
		Use:   "report --policy FILE --key FILE -o DIR [--service NAME] [--period PERIOD | --from DATE --to DATE]",
		Short: "Write a signed report on a service and a period, export it with its log, or check another's",
		Long:  "Audits the log, and writes report.json, report.html and report.csv. Each is signed, and holds the policy.\n\n" + periodHelp,
	}
	export := &cobra.Command{
		Use:   "export --policy FILE --key FILE -o DIR [--service NAME] [--period PERIOD | --from DATE --to DATE]",
		Short: "Write a report together with the log behind it, for checking offline",
		Long: "Writes what \"rollcall report\" does, a copy of the whole log, and the files given with --shared.\n" +
			"Whoever gets the folder checks it with \"rollcall report check DIR\".\n\n" + periodHelp,
	}
	(&reporter{out: out}).attach(c)
	(&reporter{out: out, export: true}).attach(export)
	c.AddCommand(export, checkReportCommand(out))
	return c
}

type reporter struct {
	out    *output
	export bool

	policy                           policyFlags
	keyFile, folder, service         string
	period, from, to                 string
	checkpoints, shared, probeResult []string
	options                          monitor.AuditOptions
	limit                            *readingLimit
}

func (r *reporter) attach(c *cobra.Command) {
	r.policy.add(c)
	r.policy.addLog(c)
	required(c, &r.keyFile, "key", "the verifier's or the provider's private key `file`")
	required(c, &r.folder, "output", "a new or empty `folder`")
	f := c.Flags()
	f.StringVar(&r.service, "service", "", "the service's `name`, if the policy has several")
	f.StringVar(&r.period, "period", "", "a `day, month, quarter or year`")
	f.StringVar(&r.from, "from", "", "the period's first `day` or moment")
	f.StringVar(&r.to, "to", "", "the period's last `day`, or the moment of its end")
	f.StringArrayVar(&r.shared, "shared", nil, "`file` with a hidden configuration, from the provider; may be repeated")
	f.StringArrayVar(&r.probeResult, "probes", nil, "`file` with what \"rollcall probe --json\" printed; may be repeated")
	f.StringArrayVar(&r.checkpoints, "checkpoint", nil, "`file` with a checkpoint seen elsewhere; may be repeated")
	f.StringVar(&r.options.StateDir, "state", "", "`folder` in which to keep the audit, so that the next one resumes it")
	f.Uint64Var(&r.options.Size, "size", 0, "report on only this `number` of the log's first entries")
	r.limit = readingFlag(c, auditTime)
	c.Args = arguments(0)
	c.RunE = func(c *cobra.Command, _ []string) error {
		// An empty variable in a script must not widen the period to the whole log.
		for _, name := range []string{"period", "from", "to", "size"} {
			if value := f.Lookup(name); value.Changed && value.Value.String() == value.DefValue {
				return fmt.Errorf("--%s is %q; give it a value, or leave it out", name, value.DefValue)
			}
		}
		return reportStatus(r.run(c.Context()))
	}
}

// reportStatus gives the errors of reports their exit statuses.
func reportStatus(err error) error {
	switch {
	case errors.Is(err, report.ErrTampered), errors.Is(err, report.ErrFalseConfiguration):
		return failure(err)
	case errors.Is(err, report.ErrUnread), errors.Is(err, monitor.ErrShortLog):
		return &exit{exitNotEstablished, err}
	}
	return err
}

func loadEach[T any](paths []string, load func(string) (T, error)) (all []T, err error) {
	for _, path := range paths {
		value, err := load(path)
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}

func (r *reporter) run(ctx context.Context) error {
	p, err := r.policy.load()
	if err != nil {
		return err
	}
	service, err := pickService(p, r.service)
	if err != nil {
		return err
	}
	request := report.Request{Service: service.Name}
	if request.From, request.Until, err = report.ParsePeriod(r.period, r.from, r.to, time.Now()); err != nil {
		return err
	}
	key, err := keyfile.Load(r.keyFile)
	if err != nil {
		return err
	}
	shared, err := loadEach(r.shared, report.LoadShared)
	if err != nil {
		return err
	}
	if r.options.Elsewhere, err = loadCheckpoints(p, r.checkpoints); err != nil {
		return err
	}
	d := new(report.Document)
	for _, path := range r.probeResult {
		observations, err := report.LoadProbes(path, service.Name)
		if err != nil {
			return err
		}
		d.Observations = append(d.Observations, observations...)
	}
	folder, err := report.NewFolder(r.folder)
	if err != nil {
		return err
	}
	defer folder.Discard()

	if err := inspectLog(ctx, r.out, p, r.limit, r.options, func(ctx context.Context, source log.Source, reading monitor.Reading) (err error) {
		if d.Report, err = report.Make(ctx, reading.Auditor, reading.View, request); err != nil {
			return err
		}
		d.Checkpoint = string(reading.Checkpoint.Note)
		if d.Hidden, err = d.Report.Open(reading.Auditor, shared); err != nil || !r.export {
			return err
		}
		return errors.Join(folder.AddLog(ctx, source, reading.Checkpoint), folder.AddShared(shared))
	}); err != nil {
		return err
	}
	if err := folder.AddReport(d, key); err != nil {
		return err
	}
	if err := folder.Commit(); err != nil {
		return err
	}
	r.print(d)
	return &exit{status: periodStatus(d.Report)}
}

func (r *reporter) print(d *report.Document) {
	printPeriod(r.out, d)
	r.out.line("")
	var files []string
	for _, k := range report.Kinds {
		files = append(files, filepath.Join(r.folder, k.FileName()))
		r.out.line("Wrote %s", files[len(files)-1])
	}
	check := files[1]
	if r.export {
		check = r.folder
		r.out.line("Wrote %s: the whole log, with the entries of every other service in it.", filepath.Join(r.folder, report.LogFolder))
		if len(r.shared) > 0 {
			r.out.line("Wrote %s: hidden configurations in full, for whoever gets this folder.", filepath.Join(r.folder, report.SharedFolder))
		}
	}
	r.out.line("Another party checks it with: rollcall report check %s --policy THEIR-POLICY", shellWord(check))
	r.out.object(struct {
		*report.Report `json:",inline"`
		Digest         entry.Hash             `json:"digest"`
		Hidden         []report.HiddenChanges `json:"hidden_changes"`
		Observations   []report.Observation   `json:"observations"`
		Signer         string                 `json:"signer"`
		Files          []string               `json:"files"`
	}{d.Report, d.Digest, d.Hidden, d.Observations, d.Signer, files})
}

func periodStatus(r *report.Report) int {
	switch {
	case r.Verdict == audit.Violated, r.OverBudget:
		return exitFailed
	case r.Verdict == audit.Incomplete:
		return exitNotEstablished
	}
	return exitOK
}
