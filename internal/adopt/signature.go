package adopt

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/policy"
)

// signatureFile is served beside a policy by a monitor that has a verifier's key.
const signatureFile = "signature"

const maxSignatureSize = 4 << 10

// statement is the text of the note. It holds the key so that a reader needs only the key's fingerprint.
func statement(key string, p *policy.Policy, at time.Time) string {
	return fmt.Sprintf("rollcall/published-policy/v1\n%s\n%v\n%s\n", key, p.Digest(), at.UTC().Format(time.RFC3339))
}

// sign returns a signed note in which a verifier says that this was its policy at that time.
func sign(key ed25519.PrivateKey, p *policy.Policy, at time.Time) ([]byte, error) {
	public, err := note.NewEd25519VerifierKey("verifier", key.Public().(ed25519.PublicKey))
	if err != nil {
		return nil, err
	}
	verifier, err := note.NewVerifier(public)
	if err != nil {
		return nil, err
	}
	return note.Sign(&note.Note{Text: statement(public, p, at)}, signer{verifier, key})
}

// A signer takes its name and key ID from its verifier.
type signer struct {
	note.Verifier
	key ed25519.PrivateKey
}

func (s signer) Sign(message []byte) ([]byte, error) { return ed25519.Sign(s.key, message), nil }

// checkSignature returns when the key with this fingerprint signed the policy.
func checkSignature(signed []byte, p *policy.Policy, confirmed fingerprint.Fingerprint) (time.Time, error) {
	lines := strings.SplitN(string(signed), "\n", 5)
	if len(lines) < 5 {
		return time.Time{}, errors.New("its signature is not a signed note")
	}
	verifier, err := note.NewVerifier(lines[1])
	if err != nil || fingerprint.OfVerifierKey(lines[1]) != confirmed {
		return time.Time{}, errors.New("so has the key that signed it")
	}
	at, badTime := time.Parse(time.RFC3339, lines[3])
	n, err := note.Open(signed, note.VerifierList(verifier))
	if err != nil || badTime != nil || n.Text != statement(lines[1], p, at) {
		return time.Time{}, errors.New("the key that you gave did not sign this policy")
	}
	return at, nil
}
