package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/draft"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/policy"
)

func policyCommand(out *output) *cobra.Command {
	return family("policy", "Draft, test or adopt a policy, and print fingerprints",
		policyInitCommand(out), policyTestCommand(out), policyFingerprintCommand(out), policyAdoptCommand(out))
}

// readConfirmed takes a fingerprint, or the key itself.
func readConfirmed(text string) (fingerprint.Fingerprint, error) {
	if !strings.Contains(text, "+") {
		return fingerprint.Parse(text)
	}
	key, err := publicKey(text)
	return key.Fingerprint, err
}

// publicKey reads the verifier key of a party in any role.
func publicKey(text string) (draft.Key, error) {
	text = strings.Join(strings.Fields(text), "")
	_, err := policy.ParseKey(text)
	for _, line := range []string{"log ", "witness w "} {
		if l, unfit := policy.ParseLog([]byte(line + text + "\nquorum none")); unfit == nil {
			key := draft.LogKeys(l)[0]
			key.Role = "key"
			return key, nil
		}
	}
	return draft.Key{}, err
}

// printKeys quotes every name in ASCII, so that none passes for another.
func printKeys(out *output, keys []draft.Key) {
	for _, key := range keys {
		text := fmt.Sprintf("  %v  %s", key.Fingerprint, key.Role)
		if key.Name != "" {
			text += " " + strconv.QuoteToASCII(key.Name)
		}
		if key.Confirmed {
			text += " (confirmed)"
		}
		out.line("%s", text)
	}
}

// fetchError gives a mismatch the status of a failed check, and a file that is not served that of an unreachable one.
func fetchError(err, mismatch error) error {
	switch {
	case errors.Is(err, mismatch):
		return failure(err)
	case errors.Is(err, fs.ErrNotExist):
		return &exit{exitNotEstablished, err}
	}
	return err
}

func errTaken(path string) error {
	return fmt.Errorf("%s exists, and a policy is never overwritten; name another folder with --dir", path)
}

// checkFree lets a command fail before it has read a whole log.
func checkFree(dir string, names ...string) error {
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return errTaken(filepath.Join(dir, name))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// createPolicy writes all the files or none, the policy itself last. It returns their paths, with that one first.
func createPolicy(dir string, files map[string][]byte, perm fs.FileMode) (paths []string, err error) {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return name == draft.PolicyFile })
	for _, name := range append(names, draft.PolicyFile) {
		path := filepath.Join(dir, name)
		if err = durable.CreateFile(path, files[name], perm); errors.Is(err, fs.ErrExist) {
			err = errTaken(path)
		}
		if err != nil {
			for _, written := range paths {
				err = errors.Join(err, os.Remove(written))
			}
			return nil, err
		}
		paths = append(paths, path)
	}
	slices.Reverse(paths)
	return paths, nil
}
