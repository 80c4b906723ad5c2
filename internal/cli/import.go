package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/nitro"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/clawguard"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

type importFlags struct {
	policyFlags
	key, service, response, output string
	timeout                        *duration
}

func importCommand(out *output) *cobra.Command {
	var f importFlags
	c := &cobra.Command{
		Use:   "import FILE --policy FILE --key FILE -o PROOF",
		Short: "Log an attestation of the proof-of-guardrail prototype",
		Long: `Verifies an attestation of the proof-of-guardrail prototype (Verifiable-ClawGuard) against the pinned AWS Nitro
root, logs it as a standalone entry, writes its proof, and says what it binds. It makes no claim of coverage.`,
		Args: arguments(1),
		RunE: func(c *cobra.Command, args []string) error { return f.run(c, out, args[0]) },
	}
	f.add(c)
	f.addIngest(c)
	required(c, &f.key, "key", "the provider's private key `file`")
	required(c, &f.output, "output", "the proof `file` to write")
	c.Flags().StringVar(&f.service, "service", "", "the service's `name` (default: the policy's only one)")
	c.Flags().StringVar(&f.response, "response", "", "`file` with the response that the attestation should bind; it is not logged")
	f.timeout = timeoutFlag(c)
	return c
}

func (f *importFlags) run(c *cobra.Command, out *output, file string) error {
	p, err := f.load()
	if err != nil {
		return err
	}
	service, err := pickService(p, f.service)
	if err != nil {
		return err
	}
	key, err := keyfile.Load(f.key)
	if err != nil {
		return err
	}
	if err := proofOutput.check(f.output, file, f.file, f.key, f.response); err != nil {
		return err
	}
	body, attested, err := readAttestation(file, service.Name)
	if err != nil {
		return err
	}
	var matched string
	if c.Flags().Changed("response") {
		response, err := userfile.Read(f.response, clawguard.MaxFileSize)
		if err != nil {
			return fmt.Errorf("--response: %w", err)
		}
		if matched, err = attested.CheckResponse(response); err != nil {
			return failure(fmt.Errorf("%w; nothing was logged", err))
		}
	}

	e, err := entry.Sign(p.Origin, body, key.Private)
	if err != nil {
		return err
	}
	ingest, hangUp, err := connect(p)
	if err != nil {
		return err
	}
	defer hangUp()
	ctx, cancel := context.WithTimeout(c.Context(), f.timeout.Duration)
	defer cancel()
	inclusion, err := ingest.Publish(ctx, e.Leaf, p.Open)
	if err != nil {
		return aboutKey(err, key)
	}
	if err := saveProof(f.output, &entry.Proof{Standalone: inclusion}); err != nil {
		return err
	}

	claims, statement := attested.Claims, attested.Statement(matched)
	_, unapproved := approval.Imported(p, service, claims, inclusion.Index)
	out.line("The AWS Nitro document of %s is authentic under the pinned AWS root.", moment(claims.Time))
	out.line("It is entry %d of the log, and its proof is in %s.", inclusion.Index, f.output)
	out.paragraph("", "%s", statement)
	printSigned(out, attested.Fields)
	if unapproved != nil {
		out.line("\nThe policy does not approve this enclave, so \"rollcall verify\" will not pass it. If you trust its code, add to the service:")
		out.line("    standalone_measurements:\n      %s", approval.PolicyLine("clawguard", claims))
	}
	out.object(fields{"authentic": true, "platform": claims.Platform, "time": claims.Time, "id": e.ID, "index": inclusion.Index,
		"proof": f.output, "signed": attested.Fields, "binds_response": attested.BindsResponse(), "statement": statement, "approved": unapproved == nil})
	return nil
}

func readAttestation(file, service string) (*entry.Standalone, *clawguard.Attestation, error) {
	saved, err := userfile.Read(file, clawguard.MaxFileSize)
	if err != nil {
		return nil, nil, err
	}
	document, err := clawguard.Document(saved)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	body := &entry.Standalone{Service: service, System: clawguard.System, Platform: nitro.Platform, Evidence: document}
	attested, err := clawguard.Open(body)
	if err == nil && attested.Claims.Debug {
		err = errors.New("the enclave ran in debug mode, so its attestation shows nothing")
	}
	if err != nil {
		return nil, nil, failure(fmt.Errorf("%s: %w; nothing was logged", file, err))
	}
	return body, attested, nil
}

func printSigned(out *output, signed map[string]string) {
	if len(signed) > 0 {
		out.line("The enclave signed these words of its own:")
	}
	for _, name := range slices.Sorted(maps.Keys(signed)) {
		out.line("  %q: %q", name, signed[name])
	}
}
