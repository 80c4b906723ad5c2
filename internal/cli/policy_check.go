package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/draft"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func policyTestCommand(out *output) *cobra.Command {
	var flags policyFlags
	var keyFile string
	c := &cobra.Command{
		Use:   "test --policy FILE [--key FILE]",
		Short: "Test that the log can be read, meets your quorum and admits your nonces",
		Long:  "Tests a policy against its log. With --key it publishes one nonce. It audits nothing.",
		Args:  arguments(0),
	}
	flags.add(c)
	flags.addLog(c)
	flags.addIngest(c)
	c.Flags().StringVar(&keyFile, "key", "", "your verifier's private key `file`")
	timeout := timeoutFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) (err error) {
		test := &logTest{timeout: timeout.Duration}
		if test.policy, err = flags.load(); err != nil {
			return err
		}
		if test.policy.URL == "" {
			return errNoLog
		}
		if keyFile != "" {
			if test.key, err = keyfile.Load(keyFile); err != nil {
				return err
			}
		}
		test.run(c.Context())
		test.print(out)
		warnings := policyWarnings(test.policy)
		for _, warning := range warnings {
			out.paragraph("Warning: ", "%s", warning)
		}
		own := fingerprint.OfDigest(test.policy.Digest())
		out.line("The policy's fingerprint is %v.", own)
		out.object(fields{"origin": test.policy.Origin, "fingerprint": own, "tests": test.results, "warnings": warnings})
		return &exit{status: test.status()}
	}
	return c
}

// policyWarnings names what a policy lets pass that its reader may not expect.
func policyWarnings(p *policy.Policy) (warnings []string) {
	add := func(text string) {
		if text != "" && !slices.Contains(warnings, text) {
			warnings = append(warnings, text)
		}
	}
	add(p.Caveat())
	for _, l := range p.Logs {
		if l.Until == 0 && l.Value.Withstands() == 0 {
			add(draft.QuorumWarning(l.Value))
		}
	}
	if p.AllowSimulated {
		add("The policy accepts SIMULATED evidence, which anyone can make.")
	}
	if len(p.Verifiers) == 0 {
		add(`The policy lists no "verifiers", so every audit under it is incomplete.`)
	}
	for _, s := range p.Services {
		if s.AnyDeclaration {
			add(fmt.Sprintf("The policy accepts any declaration of %+q: safeguards not reviewed.", s.Name))
		}
		for _, provider := range s.Providers {
			if slices.ContainsFunc(p.Rulers, func(r policy.Ranged[entry.PublicKey]) bool { return r.Value == provider.Value }) {
				add(fmt.Sprintf(`A provider of %+q is also under "rulings", and so can approve its own guards.`, s.Name))
			}
		}
	}
	return warnings
}

// oldCheckpoint is above the longest that a log may leave between cosignatures when it is idle.
const oldCheckpoint = 15 * time.Minute

// A logTest tries a policy against its log.
type logTest struct {
	policy  *policy.Policy
	key     *keyfile.Key
	timeout time.Duration
	// skipNonce, if set, says why no nonce is to be sent.
	skipNonce string

	results []testResult
}

type testResult struct {
	Name string `json:"name"`
	// Result is "passed", "failed", "unknown" (it could not be established) or "skipped".
	Result  string `json:"result"`
	Message string `json:"message"`
}

func (t *logTest) add(name, result, format string, args ...any) {
	t.results = append(t.results, testResult{name, result, fmt.Sprintf(format, args...)})
}

func (t *logTest) fail(name, what string, err error) {
	result := "failed"
	if statusOf(err) == exitNotEstablished || errors.Is(err, fs.ErrNotExist) {
		result = "unknown"
	}
	t.add(name, result, "%s: %v.", what, err)
}

func (t *logTest) run(ctx context.Context) {
	source, signed := t.reading(ctx, "reading", t.policy.URL)
	if t.policy.Mirror != "" {
		t.reading(ctx, "mirror", t.policy.Mirror)
	}
	witnessed := signed != nil && t.quorum(signed)
	if signed == nil {
		t.add("quorum", "skipped", "It needs the log's checkpoint.")
	}
	switch {
	case t.key == nil:
		t.add("nonces", "skipped", "Give --key with your verifier's key file to test whether the log admits your nonces.")
	case !witnessed:
		t.add("nonces", "skipped", "A nonce needs a checkpoint that meets the quorum.")
	case t.skipNonce != "":
		t.add("nonces", "skipped", "%s", t.skipNonce)
	case t.policy.Ingest == "":
		t.add("nonces", "unknown", "Nothing says where to submit. Ask the log's operator for the address, and give --ingest.")
	default:
		t.nonce(ctx, source)
	}
}

// reading checks the checkpoint's signature, and the first and the newest entry against it.
func (t *logTest) reading(ctx context.Context, name, location string) (source log.Source, c *policy.Checkpoint) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	var signed []byte
	source, err := log.NewSource(location)
	if err == nil {
		signed, err = log.ReadCheckpoint(ctx, source)
	}
	if err == nil {
		c, err = t.policy.OpenSigned(signed)
	}
	if err == nil && c.Size > 0 {
		tree := log.NewTree(source, c.Head)
		if _, err = tree.Leaf(ctx, 0); err == nil {
			_, err = tree.Leaf(ctx, c.Size-1)
		}
	}
	switch {
	case err != nil:
		t.fail(name, "It cannot be read", err)
	case c.Size == 0:
		t.add(name, "passed", "The log signed its checkpoint, and has no entries yet.")
	default:
		t.add(name, "passed", "The log signed its checkpoint of %d entries, and the first and the newest match it.", c.Size)
	}
	return source, c
}

func (t *logTest) quorum(signed *policy.Checkpoint) bool {
	c, err := t.policy.Open(signed.Note)
	if err != nil {
		t.fail("quorum", "The witnesses do not vouch for the log", err)
		return false
	}
	message := fmt.Sprintf("Cosigned as of %s by %+q.", moment(c.Time), c.Cosigners)
	var silent []string
	for _, l := range t.policy.Logs {
		for _, w := range l.Value.Witnesses() {
			if l.Holds(max(c.Size, 1)-1) && !slices.Contains(c.Cosigners, w.Name) && !slices.Contains(silent, w.Name) {
				silent = append(silent, w.Name)
			}
		}
	}
	if silent != nil {
		message += fmt.Sprintf(" Not by %+q.", silent)
	}
	if age := time.Since(c.Time); age.Abs() > oldCheckpoint {
		message += fmt.Sprintf(" That is %v from this machine's clock: this is an old copy, or the log has stopped, or a clock is wrong.", age.Abs().Round(time.Minute))
	}
	t.add("quorum", "passed", "%s", message)
	return true
}

func (t *logTest) nonce(ctx context.Context, source log.Source) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	ingest, hangUp, err := connect(t.policy)
	if err != nil {
		t.fail("nonces", "No nonce was sent", err)
		return
	}
	defer hangUp()
	epoch, _, err := monitor.PublishNonce(ctx, t.policy, t.key.Private, source, ingest)
	refused, isRefused := errors.AsType[*client.RefusedError](err)
	switch {
	case isRefused && refused.Reason == rollcallv1.RefusalReason_REFUSAL_REASON_UNAUTHORIZED:
		t.add("nonces", "failed", "The log does not admit your nonces. Send its operator this key, to list under \"verifiers\": %s", t.key.VerifierKey)
	case err != nil:
		t.fail("nonces", "No nonce was logged at "+t.policy.Ingest, err)
	default:
		t.add("nonces", "passed", "The log admitted your nonce, and proved that it is entry %d.", epoch)
	}
}

func (t *logTest) print(out *output) {
	for _, r := range t.results {
		out.paragraph(fmt.Sprintf("%-8s %-8s ", r.Name, r.Result), "%s", r.Message)
	}
}

func (t *logTest) status() int {
	status := exitOK
	for _, r := range t.results {
		switch r.Result {
		case "failed":
			return exitFailed
		case "unknown":
			status = exitNotEstablished
		}
	}
	return status
}
