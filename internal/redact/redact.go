// Package redact takes out of a URL what may be a credential: its user, password and query.
package redact

import (
	"errors"
	"net/url"
	"strings"
)

// URL returns a location fit for a message. One that is no URL, such as a folder, stays as it is.
func URL(location string) string {
	if !strings.Contains(location, "://") {
		return location
	}
	u, err := url.Parse(location)
	if err != nil {
		return "[a URL that is not valid]"
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}

// Error changes the URL in an error of an HTTP client, which hides only the password, and returns that error.
func Error(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = URL(failed.URL)
	}
	return err
}
