package hostcheck_test

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/hostcheck"
)

func TestAdmit(t *testing.T) {
	names, err := hostcheck.Parse([]string{" Desk.example.:8080 "})
	if err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		host, origin string
		admitted     bool
	}{
		{"127.0.0.1:80", "", true},
		{"[::1]:80", "http://localhost:3000", true},
		{"LOCALHOST.:80", "http://127.0.0.1:3000", true},
		{"desk.example", "https://desk.example", true},
		{"192.0.2.1:80", "http://192.0.2.1:80", true},
		{"192.0.2.1:80", "http://192.0.2.2:80", false},
		{"rebound.example:80", "", false},
		{"rebound.example:80", "http://rebound.example:80", false},
		{"localhost.rebound.example", "", false},
		{"", "", false},
		{"127.0.0.1:80", "https://other.example", false},
		{"127.0.0.1:80", "null", false},
	} {
		if err := names.Admit(&http.Request{Host: tt.host, Header: http.Header{"Origin": {tt.origin}}}); (err == nil) != tt.admitted {
			t.Errorf("to %q from %q: %v", tt.host, tt.origin, err)
		}
	}
}

func TestParseRefusesWhatIsNoName(t *testing.T) {
	for _, value := range []string{"", "*", "https://desk.example", ":80"} {
		if _, err := hostcheck.Parse([]string{value}); err == nil {
			t.Errorf("%q was accepted", value)
		}
	}
}

// Without --allow-host, only localhost and addresses pass, which no other site can point here.
func FuzzAdmit(f *testing.F) {
	f.Add("[::1]:80")
	f.Add("LOCALHOST.:80")
	f.Add("localhost.rebound.example")
	f.Fuzz(func(t *testing.T, authority string) {
		if hostcheck.Names(nil).Admit(&http.Request{Host: authority}) != nil {
			return
		}
		for _, host := range []string{authority, authority[:max(0, strings.LastIndex(authority, ":"))]} {
			if host = strings.Trim(host, "[]."); strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil {
				return
			}
		}
		t.Errorf("%q was admitted", authority)
	})
}
