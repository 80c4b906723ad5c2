// Package engine has what the kinds of storage share: the way that they drive Tessera, and keep secrets out of errors.
package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/log"
)

const (
	// CacheTiles is the Cache-Control of a tile or a bundle.
	CacheTiles = "public, max-age=604800, immutable"
	// MaxFileSize is the limit of the files that are updated in place.
	MaxFileSize = about.MaxSize
)

// Secrets are the credentials that a library was given, and that it or a server might repeat in a message.
type Secrets []string

// Hide returns an error's text without them. It keeps nothing else of the error.
func (s Secrets) Hide(err error) error {
	text := err.Error()
	// One may be part of another.
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return len(b) - len(a) }) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[secret]")
		}
	}
	return errors.New(text)
}

// Temporary reports the failure of a service, as one that is worth trying again.
func (s Secrets) Temporary(service string, err error) error {
	if err == nil {
		return nil
	}
	return temporary(fmt.Sprintf("%s: %.1000s", service, s.Hide(err)))
}

type temporary string

func (t temporary) Error() string { return string(t) }
func (temporary) Unwrap() error   { return log.ErrUnreachable }
