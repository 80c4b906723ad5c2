package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/adopt"
	"github.com/rollcall-log/rollcall/internal/draft"
)

func policyAdoptCommand(out *output) *cobra.Command {
	var dir, confirm string
	c := &cobra.Command{
		Use:   "adopt MONITOR-URL --confirm FINGERPRINT [--dir DIR]",
		Short: "Take over the policy that a monitor publishes",
		Long: `Fetches a monitor's policy files and saves them, if the policy or the key that signed it has the fingerprint.
Get that from the monitor's operator by another channel than the monitor. No file is ever replaced.`,
		Args: arguments(1),
	}
	required(c, &confirm, "confirm", "the `fingerprint` of the policy or of the verifier's key, or that key")
	c.Flags().StringVar(&dir, "dir", ".", "the `folder` to write to")
	timeout := durationFlag(c, "timeout", 30*time.Second, "how long to wait for the monitor")
	c.RunE = func(c *cobra.Command, args []string) error {
		confirmed, err := readConfirmed(confirm)
		if err != nil {
			return fmt.Errorf("--confirm: %w", err)
		}
		if err := checkFree(dir, draft.PolicyFile); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(c.Context(), timeout.Duration)
		defer cancel()
		adopted, err := adopt.Fetch(ctx, args[0], confirmed)
		if err != nil {
			return fetchError(err, adopt.ErrRefused)
		}
		paths, err := createPolicy(dir, adopted.Files, 0o644)
		if err != nil {
			return err
		}
		p, keys := adopted.Policy, policyKeys(adopted.Policy)
		if adopted.Signed.IsZero() {
			out.line("Saved %s. It has the fingerprint that you gave.", paths[0])
		} else {
			out.line("Saved %s. The key that you gave signed it at %s.", paths[0], moment(adopted.Signed))
		}
		out.line("It is a copy, and does not follow later changes. You now trust:")
		printKeys(out, keys)
		warnings := policyWarnings(p)
		if p.URL == "" {
			warnings = append(warnings, `The policy does not say where the log is. Ask for its URL, and add it as "url" under "log".`)
		}
		for _, warning := range warnings {
			out.paragraph("Warning: ", "%s", warning)
		}
		result := fields{"files": paths, "origin": p.Origin, "keys": keys, "warnings": warnings}
		if !adopted.Signed.IsZero() {
			result["signed"] = adopted.Signed
		}
		out.object(result)
		return nil
	}
	return c
}
