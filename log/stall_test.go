package log_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
)

func TestASlowOrSilentLogTimesOut(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	usual := log.HTTPClient.Transport.(*http.Transport)
	defer func() { log.HTTPClient.Transport = usual }()
	for _, c := range []struct {
		name, url string
		peer      testkit.Stall
		want      time.Duration
	}{
		{"silent", "http://log.example", testkit.Stall{}, 15 * time.Second},
		{"silent handshake", "https://log.example", testkit.Stall{}, 15 * time.Second},
		{"trickling headers", "http://log.example", testkit.Stall{Opening: ok, Drip: "A: b\r\n"}, 15 * time.Second},
		{"no body", "http://log.example", testkit.Stall{Opening: ok + "\r\n"}, 2 * time.Minute},
		{"trickling body", "http://log.example", testkit.Stall{Opening: ok + "\r\n", Drip: "x"}, 2 * time.Minute},
	} {
		transport := usual.Clone()
		transport.Proxy, transport.DialContext, log.HTTPClient.Transport = nil, c.peer.Dial, transport
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			_, err := log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource(c.url)))
			if took := time.Since(started); !errors.Is(err, log.ErrUnreachable) || took != c.want {
				t.Errorf("%s: got %v after %v", c.name, err, took)
			}
		})
	}
}
