package userfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// MaxSecretSize is the largest file that holds a credential.
const MaxSecretSize = 16 << 10

// Secret returns the credential in a file's text, fit for an HTTP header. Its errors go on from "names".
func Secret(text string) (string, error) {
	switch secret := strings.TrimSpace(text); {
	case secret == "":
		return "", errors.New("an empty file; put the key in it")
	case strings.Contains(secret, "\n"):
		return "", errors.New("a file of several lines; keep only the key, on one line")
	case strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }):
		return "", errors.New(`a file with a space, a quote or a character that is not printable ASCII; keep only the key, without "Bearer"`)
	default:
		return secret, nil
	}
}

// ReadSecret reads a file and passes it through [Secret]. If it cannot be opened the error leaves out the path, since
// people paste the secret in its place.
func ReadSecret(path string) (string, error) {
	text, err := ReadText(path, MaxSecretSize)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("no file that can be read (%w); name a file that holds the key", failed.Err)
	} else if err != nil {
		return "", fmt.Errorf("a file that cannot be used: %w", err)
	}
	return Secret(string(text))
}

// SecretVariable is like [ReadSecret], for an environment variable.
func SecretVariable(name string) (string, error) {
	value := os.Getenv(name)
	if value == "" {
		return "", errors.New(`a variable that is not set; give its name, without "$", and not the key itself`)
	}
	secret, err := Secret(value)
	if err != nil || len(secret) > MaxSecretSize {
		return "", errors.New(`a variable that holds more than a key; keep only the key, without quotes or "Bearer"`)
	}
	return secret, nil
}
