package verify_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/verify"
)

func TestASlowSilentOrEndlessLookupIsCutOff(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n\r\n"
	s := script{}.play()
	defer func() { http.DefaultClient.Transport = nil }()
	for name, c := range map[string]struct {
		peer testkit.Stall
		want time.Duration
	}{
		"silent":    {testkit.Stall{}, 15 * time.Second},
		"trickling": {testkit.Stall{Opening: ok, Drip: " "}, 30 * time.Second},
		// The limit of 49 MiB is reached with the fifth drip.
		"endless": {testkit.Stall{Opening: ok, Drip: strings.Repeat("x", 10<<20)}, 5 * time.Second},
	} {
		http.DefaultClient.Transport = &http.Transport{DialContext: c.peer.Dial}
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			_, err := verify.Fetch(t.Context(), s.policy, "http://log.example", s.receipt)
			if took := time.Since(started); !errors.Is(err, log.ErrUnreachable) || took != c.want {
				t.Errorf("%s: got %v after %v", name, err, took)
			}
		})
	}
}
