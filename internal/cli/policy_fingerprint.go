package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/draft"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

func policyFingerprintCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "fingerprint FILE-or-KEY...",
		Short: "Print the fingerprint of a key, or those of a policy and its keys",
		Long: `Takes a private key file, a public key as "rollcall keygen" or a finding prints it, a log policy or a policy.
A fingerprint is no secret. Read it to the other party by a channel that the log's operator does not control.`,
		Args: atLeastOneArgument,
		RunE: func(_ *cobra.Command, args []string) error {
			var all []draft.Key
			for _, arg := range args {
				keys, err := fingerprintsOf(arg)
				if err != nil {
					return err
				}
				all = append(all, keys...)
			}
			printKeys(out, all)
			out.object(fields{"keys": all})
			return nil
		},
	}
}

var (
	hexKey     = regexp.MustCompile(`^(?i)(0x)?[0-9a-f]{64}$`)
	quorumLine = regexp.MustCompile(`(?m)^[ \t]*(quorum|log|witness)[ \t]+[^\s:]`)
)

func fingerprintsOf(arg string) ([]draft.Key, error) {
	text := arg
	_, err := os.Stat(arg)
	isFile := err == nil
	if isFile {
		content, err := userfile.ReadText(arg, yamlfile.MaxSize)
		if err != nil {
			return nil, err
		}
		text = string(content)
	}
	word := strings.Join(strings.Fields(text), "")
	switch {
	case isFile && strings.HasPrefix(word, "PRIVATE+KEY+"):
		key, err := keyfile.Load(arg)
		if err != nil {
			return nil, err
		}
		return fingerprintsOf(key.VerifierKey)
	case isFile && quorumLine.MatchString(text):
		l, err := policy.LoadLog(arg)
		if err != nil {
			return nil, err
		}
		return draft.LogKeys(l), nil
	case isFile && strings.Contains(text, ": "):
		p, err := policy.Load(arg)
		if err != nil {
			return nil, err
		}
		return policyKeys(p), nil
	case hexKey.MatchString(word):
		raw, _ := userfile.Hex(word)
		return []draft.Key{{Role: "key", Fingerprint: fingerprint.OfKey(raw)}}, entry.PublicKey(raw).Check()
	case !isFile && !strings.Contains(word, "+") && errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%.80q is neither a file nor a key", arg)
	}
	key, err := publicKey(word)
	if err != nil && isFile {
		return nil, fmt.Errorf("%s holds no key file, key or policy: %w", arg, err)
	}
	return []draft.Key{key}, err
}

// policyKeys lists a policy's own fingerprint, and then those of the keys that it trusts.
func policyKeys(p *policy.Policy) []draft.Key {
	keys := []draft.Key{{Role: "policy", Fingerprint: fingerprint.OfDigest(p.Digest())}}
	for _, l := range p.Logs {
		keys = append(keys, draft.LogKeys(l.Value)...)
	}
	add := func(role, name string, list []policy.Ranged[entry.PublicKey]) {
		for _, key := range list {
			keys = append(keys, draft.Key{Role: role, Name: name, Fingerprint: fingerprint.OfKey(key.Value[:])})
		}
	}
	for _, s := range p.Services {
		add("provider", s.Name, s.Providers)
	}
	add("verifier", "", p.Verifiers)
	add("ruler", "", p.Rulers)
	add("auditor", "", p.Auditors)
	add("plan-verifier", "", p.PlanVerifiers)
	return keys
}
