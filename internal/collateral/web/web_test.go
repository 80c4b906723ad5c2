package web

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
)

// A vendor is a transport without sockets, under which synctest can run the clock.
type vendor struct {
	size, redirects, refusals, retryAfter int
	delay                                 time.Duration
}

func (v *vendor) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(v.delay):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	status := http.StatusOK
	if v.redirects--; v.redirects >= 0 {
		status = http.StatusFound
	} else if v.refusals--; v.refusals >= 0 {
		status = http.StatusTooManyRequests
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Location": {"/moved"}, "Retry-After": {strconv.Itoa(v.retryAfter)}},
		Body: io.NopCloser(strings.NewReader(strings.Repeat("a", v.size)))}, nil
}

func TestLimits(t *testing.T) {
	for says, test := range map[string]struct{ within, over vendor }{
		"over the limit":    {vendor{size: unwrap.MaxFileSize}, vendor{size: unwrap.MaxFileSize + 1}},
		"deadline exceeded": {vendor{delay: 30*time.Second - 1}, vendor{delay: 30*time.Second + 1}},
		"after 3 redirects": {vendor{redirects: 3}, vendor{redirects: 4}},
		"try again in 1s":   {vendor{refusals: 3}, vendor{refusals: 4}},
		"try again in 1m1s": {vendor{refusals: 1, retryAfter: 60}, vendor{refusals: 1, retryAfter: 61}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ask := func(v vendor) ([]byte, error) {
				body, _, err := Get(t.Context(), &http.Client{Transport: &v}, "http://localhost", func(int) time.Duration { return 0 })
				return body, err
			}
			if body, err := ask(test.within); err != nil || len(body) != test.within.size {
				t.Errorf("%+v gives %d bytes and %v", test.within, len(body), err)
			}
			if _, err := ask(test.over); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("%+v gives %v, want an error with %q", test.over, err, says)
			}
		})
	}
}
