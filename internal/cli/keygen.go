package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/keyfile"
)

var keyRoles = []string{"log", "witness", "provider", "enrolment", "verifier", "auditor", "anchor"}

func keygenCommand(out *output) *cobra.Command {
	var file string
	c := &cobra.Command{
		Use:   "keygen " + strings.Join(keyRoles, "|") + " NAME -o FILE",
		Short: "Write a private key file and print its verifier key",
		Long: `Writes a private key file that only its owner can read, and prints the verifier key to put in policies.
A log's NAME is its origin, such as example.com/log. An existing file is never overwritten.`,
		Args:      arguments(2),
		ValidArgs: keyRoles,
		RunE: func(_ *cobra.Command, args []string) error {
			role := strings.ToLower(args[0])
			if !slices.Contains(keyRoles, role) {
				return fmt.Errorf("there is no %q key; use one of %s", args[0], strings.Join(keyRoles, ", "))
			}
			key, err := keyfile.Generate(args[1])
			if err != nil {
				return err
			}
			if err := key.Save(file); err != nil {
				return err
			}
			public := key.VerifierKey
			if role == "witness" {
				public = key.WitnessKey
			}
			out.line("%s", public)
			out.object(fields{"role": role, "key": public, "file": file})
			return nil
		},
	}
	required(c, &file, "output", "the private key `file` to write")
	return c
}
