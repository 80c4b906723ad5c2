package alert

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func hookWith(t *testing.T, secretSize int) (*Webhook, error) {
	file := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(file, base64.StdEncoding.AppendEncode([]byte(secretPrefix), make([]byte, secretSize)), 0o600))
	return NewWebhook("https://alerts.example", file)
}

func TestSecretLimits(t *testing.T) {
	for size, ok := range map[int]bool{23: false, 24: true, 64: true, 65: false} {
		if _, err := hookWith(t, size); (err == nil) != ok {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
}

// A slowReceiver answers from memory, after that long.
type slowReceiver time.Duration

func (d slowReceiver) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-time.After(time.Duration(d)):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func TestWebhookTimeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hook := testkit.Must(hookWith(t, 32))
		for delay, ok := range map[time.Duration]bool{20*time.Second - 1: true, 20*time.Second + 1: false} {
			hook.client.Transport = slowReceiver(delay)
			if err := hook.send(t.Context(), "id", time.Now(), nil); (err == nil) != ok {
				t.Errorf("an answer after %v gave %v", delay, err)
			}
		}
		date := func(d time.Duration) string {
			return time.Now().Truncate(time.Second).Add(d).UTC().Format(http.TimeFormat)
		}
		for header, want := range map[string]time.Duration{
			"3599": time.Hour - time.Second, "3601": time.Hour, "99999999999999999999": time.Hour,
			date(time.Hour - time.Second): time.Hour - time.Second, date(time.Hour + time.Second): time.Hour,
		} {
			if got := retryAfter(header, time.Now().Truncate(time.Second)); got != want {
				t.Errorf("Retry-After: %s gave %v", header, got)
			}
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	for _, seed := range []string{"120", "-1", "4294967296", "Sun, 06 Nov 1994 08:49:37 GMT"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if got := retryAfter(header, time.Unix(1<<30, 0)); got < 0 || got > longestRetryAfter {
			t.Errorf("got %v", got)
		}
	})
}
