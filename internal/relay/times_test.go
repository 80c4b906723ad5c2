package relay

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestAGuardWaitsAMinuteForItsRelay(t *testing.T) {
	for takes, inTime := range map[time.Duration]bool{59 * time.Second: true, 61 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			up := time.Now().Add(takes)
			network := socket.Network{DialVsock: func(ctx context.Context, _, _ uint32) (net.Conn, error) {
				if time.Now().Before(up) {
					return nil, net.ErrClosed
				}
				return testkit.Stall{Opening: string(appendSized(nil, []byte("bundle")))}.Dial(ctx, "", "")
			}}
			_, console, err := Attach(t.Context(), network, bundleAt, 100, nil)
			if err == nil {
				console.Close()
			}
			if (err == nil) != inTime {
				t.Errorf("after %v: %v", takes, err)
			}
		})
	}
}

func TestAGuestHasHalfAMinuteToGreet(t *testing.T) {
	for takes, inTime := range map[time.Duration]bool{30*time.Second - 1: true, 30*time.Second + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			guest, host := net.Pipe()
			defer guest.Close()
			defer time.AfterFunc(takes, func() { _, _ = io.WriteString(guest, againLine) }).Stop()
			if _, err := new(Relay).greet(host); (err == nil) != inTime {
				t.Errorf("after %v: %v", takes, err)
			}
		})
	}
}
