package cli

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/draft"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

type initFlags struct {
	draft.Options
	dir, keyFile, logPolicy string
	confirm                 []string
	timeout                 *duration
	limit                   *readingLimit
}

func policyInitCommand(out *output) *cobra.Command {
	var f initFlags
	c := &cobra.Command{
		Use:   "init LOG-URL-or-DIR [--key FILE] [--confirm FINGERPRINT]... [--dir DIR]",
		Short: "Draft both policy files from a log, and test the log",
		Long: `Writes policy.yaml and log.policy from what the log shows, and prints the fingerprints to confirm with their owners.
Nothing that a log says is a reason to trust it, so no command uses the draft until you have finished it.
With --key it publishes one nonce, to test that the log admits yours. No file is ever replaced.`,
		Args: arguments(1),
		RunE: func(c *cobra.Command, args []string) error { return f.run(c, out, args[0]) },
	}
	c.Flags().StringVar(&f.dir, "dir", ".", "the `folder` to write to")
	c.Flags().StringVar(&f.keyFile, "key", "", "your verifier's private key `file`")
	c.Flags().StringArrayVar(&f.confirm, "confirm", nil, "a `fingerprint` or key that its owner gave you; may be repeated")
	c.Flags().StringArrayVar(&f.Services, "service", nil, "draft only the service with this `name`; may be repeated")
	c.Flags().StringVar(&f.logPolicy, "log-policy", "", "a tlog-policy `file` to use instead of the log's own")
	c.Flags().StringVar(&f.Ingest, "ingest", "", "the log's gRPC `address`, instead of the one that it names")
	f.timeout = timeoutFlag(c)
	f.limit = readingFlag(c, scanTime)
	return c
}

// load reads all that the flags name.
func (f *initFlags) load() (key *keyfile.Key, err error) {
	for _, text := range f.confirm {
		confirmed, err := readConfirmed(text)
		if err != nil {
			return nil, fmt.Errorf("--confirm: %w", err)
		}
		f.Confirmed = append(f.Confirmed, confirmed)
	}
	for _, name := range f.Services {
		if err := entry.CheckName(name); err != nil {
			return nil, fmt.Errorf("--service: %w", err)
		}
	}
	if err := about.CheckIngest(f.Ingest); err != nil && f.Ingest != "" {
		return nil, fmt.Errorf("--ingest: %w", err)
	}
	if f.logPolicy != "" {
		if f.LogPolicy, err = policy.LoadLog(f.logPolicy); err != nil {
			return nil, err
		}
	}
	if f.keyFile != "" {
		if key, err = keyfile.Load(f.keyFile); err != nil {
			return nil, err
		}
		f.Verifier = key.VerifierKey
	}
	return key, checkFree(f.dir, draft.PolicyFile, draft.LogPolicyFile)
}

func (f *initFlags) run(c *cobra.Command, out *output, location string) error {
	key, err := f.load()
	if err != nil {
		return err
	}
	source, err := log.NewSource(location)
	if err != nil {
		return err
	}
	slow := time.AfterFunc(3*time.Second, func() { out.notice("reading the whole log, for its services and guards") })
	var d *draft.Draft
	err = f.limit.within(c.Context(), func(ctx context.Context) (err error) {
		d, err = draft.Read(ctx, location, source, f.Options)
		return err
	})
	slow.Stop()
	if err != nil {
		return fetchError(err, draft.ErrMismatch)
	}
	perm := fs.FileMode(0o644)
	if strings.Contains(location, "://") && strings.ContainsAny(location, "@?") {
		perm = 0o600 // The URL of any front end may hold a password.
	}
	paths, err := createPolicy(f.dir, map[string][]byte{draft.PolicyFile: d.YAML(), draft.LogPolicyFile: d.LogPolicy()}, perm)
	if err != nil {
		return err
	}
	out.line("Wrote a DRAFT to %s and %s.\n", paths[0], paths[1])
	out.paragraph("", `Confirm these fingerprints with their owners, by another channel than this log. Each prints its own with "rollcall policy fingerprint KEY-FILE".`)
	printKeys(out, d.Keys)
	out.line("")

	test := &logTest{policy: d.Policy, key: key, timeout: f.timeout.Duration}
	if d.Policy.Ingest != "" && !d.IngestNamed {
		test.skipNonce = fmt.Sprintf("The log sends nonces to another host, %s, which was not contacted. If that is its operator's, accept the line in the draft.", d.Policy.Ingest)
	}
	test.run(c.Context())
	test.print(out)
	for _, warning := range d.Warnings {
		out.line("")
		out.paragraph("Warning: ", "%s", warning)
	}
	next := "rollcall policy test --policy " + shellWord(paths[0])
	if key != nil {
		next += " --key " + shellWord(f.keyFile)
	}
	out.line("\nNext, open %s and decide what its comments ask. Then run:\n  %s", paths[0], next)
	out.object(fields{"files": paths, "origin": d.Policy.Origin, "keys": d.Keys, "tests": test.results,
		"warnings": d.Warnings, "grace": d.Policy.Grace.String()})
	return &exit{status: test.status()}
}
