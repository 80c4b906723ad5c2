package redact_test

import (
	"net/url"
	"testing"

	"github.com/rollcall-log/rollcall/internal/redact"
)

// What is shown does not depend on the credentials.
func FuzzURL(f *testing.F) {
	f.Add("user", "p@ss/word", "token=1#2")
	f.Fuzz(func(t *testing.T, user, password, query string) {
		const bare = "https://log.example/path"
		secret := url.URL{Scheme: "https", User: url.UserPassword(user, password), Host: "log.example", Path: "/path", RawQuery: "q" + url.QueryEscape(query), Fragment: query}
		if shown := redact.URL(secret.String()); shown != bare {
			t.Errorf("%s is shown as %s", &secret, shown)
		}
	})
}
