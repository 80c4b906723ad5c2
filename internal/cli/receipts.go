package cli

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/verify"
)

func receiptsCommand(out *output) *cobra.Command {
	var flags policyFlags
	var dir string
	c := &cobra.Command{
		Use:   "receipts --policy FILE --dir DIR",
		Short: "List the receipts in a client's folder that have not reached the log",
		Args:  arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			p, err := flags.load()
			if err != nil {
				return err
			}
			// An empty folder would be reported as being in order.
			if _, err := os.Stat(filepath.Join(dir, "unconfirmed")); err != nil {
				return fmt.Errorf(`give the --dir of "rollcall client": %w`, err)
			}
			// No request is made, so any service will do.
			checker, err := openTransport(verify.TransportOptions{Policy: p, Service: p.Services[0].Name, Dir: dir, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				return err
			}
			defer checker.Close()
			standing := checker.Confirm(c.Context())
			printStanding(out, standing)
			return &exit{status: standingStatus(standing)}
		},
	}
	flags.add(c)
	flags.addLog(c)
	required(c, &dir, "dir", "the client's `folder`")
	return c
}

func printStanding(out *output, s verify.Standing) {
	for _, f := range s.Findings {
		out.line("%s: %s", f.Code, f.File)
		out.paragraph("  ", "%s", f.Detail)
	}
	if s.Pending+len(s.Findings) == 0 {
		out.line("Every receipt has its proof.")
	} else {
		out.line("Findings: %d. Receipts still pending: %d.", len(s.Findings), s.Pending)
	}
	out.object(s)
}

func standingStatus(s verify.Standing) int {
	switch {
	case slices.ContainsFunc(s.Findings, func(f verify.Finding) bool { return f.Code != verify.StaleLog && f.Code != verify.Unreadable }):
		return exitFailed
	case s.Pending+len(s.Findings) > 0:
		return exitNotEstablished
	}
	return exitOK
}
