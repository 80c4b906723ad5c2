package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// around runs try in a bubble with a time just under the limit, and with one just over.
func around(t *testing.T, limit time.Duration, try func(t *testing.T, takes time.Duration, inTime bool)) {
	synctest.Test(t, func(t *testing.T) { try(t, limit-1, true) })
	synctest.Test(t, func(t *testing.T) { try(t, limit+1, false) })
}

func TestTimeFromTicketToResponse(t *testing.T) {
	for longest, limit := range map[time.Duration]time.Duration{10 * time.Second: 9500 * time.Millisecond, time.Hour: time.Hour - time.Second} {
		around(t, limit, func(t *testing.T, takes time.Duration, inTime bool) {
			r := newTimedRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				time.Sleep(takes)
				answering(200, plainReply)(w, req)
			}), func(o *Options) { o.Declaration.LongestRequest = longest })
			if inTime {
				r.chat(ask("Hello", false), 200, entry.Served)
			} else {
				r.chat(ask("Hello", false), 504, entry.Failed)
			}
		})
	}
}

func TestTimeToSendTheBody(t *testing.T) {
	around(t, time.Minute, func(t *testing.T, takes time.Duration, inTime bool) {
		r, body := newTimedRig(t, canned.Handler()), ask("Hello", false)
		conn := r.dial()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: guard\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", chatPath, len(body), body[:1])
		time.Sleep(takes)
		go func() { _, _ = io.WriteString(conn, body[1:]) }()
		got, _ := io.ReadAll(conn)
		want := map[bool]string{true: "HTTP/1.1 200", false: "HTTP/1.1 408"}[inTime]
		if !strings.HasPrefix(string(got), want) || (r.roll.admitted.Load() == 1) != inTime {
			t.Errorf("after %v, with %d tickets: %s", takes, r.roll.admitted.Load(), got)
		}
	})
}

func TestTimeToReadTheResponse(t *testing.T) {
	around(t, time.Minute, func(t *testing.T, takes time.Duration, inTime bool) {
		r := newTimedRig(t, canned.Handler())
		conn, req := r.dial(), testkit.Must(http.NewRequest(http.MethodPost, r.url+chatPath, strings.NewReader(ask("Hello", false))))
		req.Close = true
		_ = req.Write(conn)
		synctest.Wait()
		if r.roll.finishes.Load() != 1 {
			t.Fatal("a slow reader holds its ticket open")
		}
		time.Sleep(takes)
		if got, _ := io.ReadAll(conn); strings.Contains(string(got), "canned reply") != inTime {
			t.Errorf("after %v: %q", takes, got)
		}
	})
}

func TestTimeToReadASpan(t *testing.T) {
	around(t, time.Minute, func(t *testing.T, takes time.Duration, inTime bool) {
		d := newDialogue(t)
		conn := d.dial()
		_ = testkit.Must(http.NewRequest(http.MethodPost, d.url+chatPath, strings.NewReader(d.request))).Write(conn)
		d.say(first, second)
		time.Sleep(takes)
		go func() { _, _ = io.Copy(&d.got, conn) }()
		synctest.Wait()
		want := entry.Aborted
		if inTime {
			d.writes <- done
			want = entry.Served
		}
		if got := (<-d.roll.finished).Record.Outcome; got != want || strings.Contains(d.got.String(), first) != inTime {
			t.Errorf("after %v it is %v: %q", takes, got, d.got.String())
		}
	})
}
