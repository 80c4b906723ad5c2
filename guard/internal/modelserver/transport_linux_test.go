package modelserver

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// The bubble fails if the dial is left behind.
func TestWaitingForAFullBacklogEndsWithTheRequest(t *testing.T) {
	t.Chdir(t.TempDir())
	fd := testkit.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(fd)
	must(t, unix.Bind(fd, &unix.SockaddrUnix{Name: "http.sock"}))
	must(t, unix.Listen(fd, 0))
	defer testkit.Must(net.Dial("unix", "http.sock")).Close()
	synctest.Test(t, func(t *testing.T) {
		if start := time.Now(); healthy(t.Context(), socketTransport("http.sock")) || time.Since(start) != 10*time.Second {
			t.Errorf("it waited for %v", time.Since(start))
		}
	})
}

// A loading server is silent until that time.
type loading time.Time

func (until loading) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(time.Until(time.Time(until))):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func TestAServerHasHalfAnHourToStart(t *testing.T) {
	for takes, starts := range map[time.Duration]bool{30*time.Minute - 1: true, 30*time.Minute + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			s := &Server{process: new(process)}
			if err := s.await(t.Context(), loading(time.Now().Add(takes))); (err == nil) != starts {
				t.Errorf("after %v: %v", takes, err)
			}
		})
	}
}
