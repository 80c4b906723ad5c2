// Package weburl reads the http and https URLs that people type. Its errors never repeat one, since it may hold a
// password.
package weburl

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// Parse refuses what no server could answer, which would otherwise pass for an outage.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return nil, errors.New("it must start with http:// or https://, and name a host")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, errors.New("its port must be at most 65535")
	}
	return u, nil
}

// Check is Parse for a caller who keeps the text.
func Check(text string) error {
	_, err := Parse(text)
	return err
}

// ErrNotBare is the error of [ParseBare] for a URL that [Parse] accepts.
var ErrNotBare = errors.New("it must have no password, query or fragment")

// ParseBare is Parse for a URL that is shown to others, or that routes are added to.
func ParseBare(text string) (*url.URL, error) {
	u, err := Parse(text)
	if err == nil && (u.User != nil || strings.ContainsAny(text, "?#")) {
		return nil, ErrNotBare
	}
	return u, err
}
