package weburl_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/weburl"
)

func TestParse(t *testing.T) {
	const accepted, noURL, notBare = "<nil>", "must start with http://", "no password, query or fragment"
	for _, c := range []struct{ text, want, wantBare string }{
		{"https://log.example", accepted, accepted},
		{"HTTP://[::1]:65535/a%3Fb/", accepted, accepted},
		{"http://log.example:", accepted, accepted},
		{"https://me:secret@log.example", accepted, notBare},
		{"https://log.example/?secret", accepted, notBare},
		{"https://log.example/?", accepted, notBare},
		{"https://log.example/#secret", accepted, notBare},
		{"https://me:secret@log.example:65536", "at most 65535", "at most 65535"},
		{"https://me:secret%@log.example", noURL, noURL},
		{"http://:8080", noURL, noURL},
		{"http:log.example", noURL, noURL},
		{"log.example:8080", noURL, noURL},
		{"ftp://log.example", noURL, noURL},
		{"", noURL, noURL},
	} {
		_, err := weburl.Parse(c.text)
		_, bareErr := weburl.ParseBare(c.text)
		got, gotBare := fmt.Sprint(err), fmt.Sprint(bareErr)
		if !strings.Contains(got, c.want) || !strings.Contains(gotBare, c.wantBare) || strings.Contains(got+gotBare, "secret") {
			t.Errorf("%q gave %s, and as a bare URL %s", c.text, got, gotBare)
		}
	}
}
