package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func checkReportCommand(out *output) *cobra.Command {
	var flags policyFlags
	var signer string
	var shared []string
	c := &cobra.Command{
		Use:   "check FILE-or-DIR... [--policy FILE] [--log URL-or-DIR] [--signer KEY] [--shared FILE]...",
		Short: "Check a report's signature, and recompute it from the log",
		Long: `Takes any of a report's three files, or its folder. An exported folder is checked offline, against its own copy
of the log, unless --log names another.

Exit status 0 says that the report is true, whatever its verdict.`,
		Args: atLeastOneArgument,
	}
	c.Flags().StringVar(&flags.file, "policy", "", "your policy `file`, to compare with the report's")
	flags.addLog(c)
	c.Flags().StringVar(&signer, "signer", "", "the verifier `key` that must have signed, if your policy does not list it")
	c.Flags().StringArrayVar(&shared, "shared", nil, "`file` with a hidden configuration, from the provider; may be repeated")
	limit := readingFlag(c, auditTime)
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		out.onError = fields{"confirmed": false}
		var checker report.Checker
		if c.Flags().Changed("signer") {
			if checker.Signer, err = policy.ParseKey(signer); err != nil {
				return fmt.Errorf("--signer: %w", err)
			}
		}
		given, err := gatherReport(args)
		if err != nil {
			return reportStatus(err)
		}
		if checker.Shared, err = loadEach(append(shared, given.shared...), report.LoadShared); err != nil {
			return err
		}
		flags.log = cmp.Or(flags.log, given.log)
		where := &policy.Policy{URL: flags.log}
		if c.Flags().Changed("policy") {
			if where, err = flags.load(); err != nil {
				return err
			}
			checker.Policy = where
		} else if flags.log == "" {
			return errors.New("a report does not say where its log is; give --policy, or --log")
		}
		var result *report.Result
		if err := auditLog(c.Context(), out, where, limit, func(ctx context.Context, source log.Source, progress progressFunc) (err error) {
			checker.Log, checker.Progress = source, progress
			result, err = checker.Check(ctx, given.Document)
			return err
		}); err != nil {
			return reportStatus(err)
		}
		printCheck(out, given, checker, result, flags.log != "" && flags.log == given.log)
		switch {
		case len(result.Failures) > 0:
			return &exit{status: exitFailed}
		case len(result.Doubts) > 0:
			return &exit{status: exitNotEstablished}
		}
		return nil
	}
	return c
}

// A givenReport is one document, and what came with it.
type givenReport struct {
	*report.Document
	files, shared []string
	log           string
}

func gatherReport(paths []string) (given givenReport, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			given.files = append(given.files, path)
		} else if err := given.addFolder(path); err != nil {
			return given, err
		}
	}
	for _, path := range given.files {
		d, err := report.Load(path)
		if err != nil {
			return given, err
		}
		if given.Document != nil && !d.Join(given.Document) {
			return given, failure(fmt.Errorf("%s and %s are not of the same report and signer; check each by itself", given.files[0], path))
		}
		given.Document = d
	}
	return given, nil
}

func (g *givenReport) addFolder(dir string) error {
	// A folder from a stranger may hold a named pipe, and opening one would block for ever.
	add := func(list *[]string, path string) error {
		info, err := os.Stat(path)
		if err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		} else if err == nil {
			*list = append(*list, path)
		}
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return err
	}
	before := len(g.files)
	for _, k := range report.Kinds {
		if err := add(&g.files, filepath.Join(dir, k.FileName())); err != nil {
			return err
		}
	}
	if len(g.files) == before {
		return fmt.Errorf("%s has no report.json, report.html or report.csv; name the report's file or folder", dir)
	}
	if info, err := os.Stat(filepath.Join(dir, report.LogFolder)); err == nil && info.IsDir() {
		g.log = filepath.Join(dir, report.LogFolder)
	}
	// Without them, the check says which changes it had to leave.
	shared, _ := os.ReadDir(filepath.Join(dir, report.SharedFolder))
	for _, file := range shared {
		if name := file.Name(); strings.HasSuffix(name, ".json") && !strings.HasPrefix(name, ".") {
			if err := add(&g.shared, filepath.Join(dir, report.SharedFolder, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func printCheck(out *output, given givenReport, checker report.Checker, result *report.Result, offline bool) {
	r := given.Report
	out.object(struct {
		*report.Result `json:",inline"`
		Files          []string      `json:"files"`
		Signer         string        `json:"signer"`
		Digest         entry.Hash    `json:"digest"`
		Service        string        `json:"service"`
		Verdict        audit.Verdict `json:"verdict"`
		Simulated      bool          `json:"simulated"`
	}{result, given.files, given.Signer, given.Digest, r.Service, r.Verdict, r.Simulated})
	switch {
	case len(result.Failures) > 0:
		out.line("NOT CONFIRMED: do not rely on this report.")
	case len(result.Doubts) > 0:
		out.line("NOT ESTABLISHED: the report agrees with the log, but something is left open.")
	default:
		out.line("CONFIRMED: the report is as it was signed, and the log gives the same.")
	}
	for _, text := range append(result.Failures, result.Doubts...) {
		out.paragraph("- ", "%s", text)
	}
	differences := func(list []report.Difference, ours string) {
		for _, d := range list {
			out.paragraph("    ", "%s: the report has %s, and %s %s", d.Path, d.Theirs, ours, d.Ours)
		}
	}
	differences(result.Differences, "the log gives")

	out.line("")
	out.paragraph("Files      ", "%s", strings.Join(given.files, ", "))
	out.paragraph("Signed by  ", "%s", given.Signatory())
	if result.Recomputed {
		out.line("Figures    recomputed from the log's first %d entries", r.Head.Size)
	}
	switch {
	case checker.Policy == nil:
		out.paragraph("Policy     ", "the signer's own, which decides whose witnesses and guards count. Give --policy to compare it with yours.")
	case result.OwnPolicy:
		out.line("Policy     the same as yours")
	default:
		out.line("Policy     NOT yours:")
		differences(result.PolicyDifferences, "yours has")
	}
	if now := result.Now; now != nil {
		under := "the report's policy"
		if checker.Policy != nil {
			under = "your policy"
		}
		part := "it"
		if !now.Until.IsZero() {
			part = "the part before " + explain.Moment(now.Until)
		}
		out.paragraph("Now        ", "Under %s and all %d entries, %s is %s. %s", under, now.Size, part, now.Verdict, now.Claim)
	}
	if offline {
		out.paragraph("Log        ", "the folder's own copy. It cannot show entries that came later, such as a revocation; --log checks against the live one.")
	}
	if len(given.Observations) > 0 {
		out.line("Unchecked  the signer's observations, which only the signature vouches for")
	}
	out.line("\nWhat the report says:")
	printHeadline(out, r)
}
