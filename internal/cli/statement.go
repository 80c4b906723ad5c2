package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
)

// endOfLog stands for the index of a statement that is in no log yet, so that a retired key does not count.
const endOfLog = math.MaxUint64

// loadStatement tells a false signature, which is a failed check, from a file that cannot be read.
func loadStatement[T any](path string, limit int, parse func([]byte) (*T, error)) (*T, error) {
	data, err := userfile.Read(path, limit)
	if err != nil {
		return nil, err
	}
	s, err := parse(data)
	if errors.Is(err, entry.ErrSignature) {
		return nil, failure(fmt.Errorf("%s: %w; get the file as it was signed", path, err))
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// saveStatement never replaces a file: a draft has comments, and a signed one has what only its signer can restore.
func saveStatement(path string, data []byte) error {
	if path == "-" {
		return errors.New("this is written to a file, not to standard output; name one with -o")
	}
	err := durable.CreateFile(path, data, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is there already, and would be lost; write to another file", path)
	}
	return err
}

// signersFlag adds --policy. Its loader returns nil if the flag was left out, and fails if it was left empty.
func signersFlag(c *cobra.Command) func() (*policy.Policy, error) {
	file := c.Flags().String("policy", "", "also check who signed it against this policy `file`")
	return func() (*policy.Policy, error) {
		if !c.Flags().Changed("policy") {
			return nil, nil
		}
		return policy.Load(*file)
	}
}

func unlisted(party string, key entry.PublicKey, list string) error {
	return failure(fmt.Errorf("the %s's key %v is not under %q in your policy, or only up to some log index", party, key, list))
}

func bindingMeaning(b entry.Binding) string {
	if b == entry.Measured {
		return "measured: the guard runs it inside the enclave"
	}
	return "asserted: only the provider's word says that this is what runs"
}
