package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/socket/sockettest"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const hostCID, guestCID, bundleAt = 3, 16, "vsock:3:7000"

type rig struct {
	sockettest.Hypervisor
	t       *testing.T
	ctx     context.Context
	guest   socket.Network
	reports chan string

	relay *Relay
	stop  func()
	wait  func() error
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, reports: make(chan string, 1000)}
	r.guest = r.Machine(guestCID)
	return r
}

func (r *rig) start(edit func(*Options), routes ...string) {
	o := Options{Network: r.Machine(hostCID), Guests: []uint32{guestCID}, MaxConnections: 8, Idle: time.Minute, Drain: time.Minute,
		BundleAddress: "vsock:7000", Bundle: func() ([]byte, error) { return []byte("secret"), nil }, Report: func(line string) { r.reports <- line }}
	for _, route := range routes {
		o.Routes = append(o.Routes, testkit.Must(ParseRoute(route)))
	}
	if edit != nil {
		edit(&o)
	}
	ctx, stop := context.WithCancel(r.ctx)
	relay, served := testkit.Must(Listen(o)), make(chan error, 1)
	go func() { served <- relay.Serve(ctx) }()
	r.relay, r.stop, r.wait = relay, stop, sync.OnceValue(func() error { return <-served })
}

func (r *rig) listen(address string) net.Listener {
	l := testkit.Must(r.guest.Listen(address))
	r.t.Cleanup(func() { l.Close() })
	return l
}

func (r *rig) dial(address string) net.Conn {
	conn := testkit.Must(r.guest.Dial(r.ctx, address))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) awaitReport(text string) {
	r.t.Helper()
	for line := ""; !strings.Contains(line, text); {
		select {
		case line = <-r.reports:
		case <-r.ctx.Done():
			r.t.Fatalf("nothing reported %q", text)
		}
	}
}

// exchange needs half-close both ways: each side reads to the end before it goes on.
func (r *rig) exchange(near net.Conn, l net.Listener) {
	r.t.Helper()
	request := bytes.Repeat([]byte("ask "), 1<<18)
	go func() {
		_, _ = near.Write(request)
		_ = near.(*net.TCPConn).CloseWrite()
	}()
	far := testkit.Must(l.Accept())
	fmt.Fprint(far, bytes.Equal(testkit.Must(io.ReadAll(far)), request))
	far.Close()
	if got := testkit.Must(io.ReadAll(near)); string(got) != "true" {
		r.t.Errorf("the answer is %q", got)
	}
}

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %q", err, says)
	}
}

func TestParseRoute(t *testing.T) {
	for text, from := range map[string]string{"80=vsock:16:1": "127.0.0.1:80", ":80=vsock:16:1": "127.0.0.1:80", "[::]:80=vsock:16:1": "[::]:80",
		"vsock:1=log.example:1": "vsock:1", "80": "", "80=log.example:1": "", "vsock:1=vsock:16:1": "", "80=vsock:1": "",
		"vsock:3:1=log.example:1": "", "=vsock:16:1": "", "vsock:1=80": ""} {
		if route, err := ParseRoute(text); (err != nil) != (from == "") || (err == nil && route.From != from) {
			t.Errorf("%s: got %v, %v", text, route, err)
		}
	}
}

func TestForwardsBothWays(t *testing.T) {
	r := newRig(t)
	inside, outside := r.listen("vsock:8000"), r.listen("127.0.0.1:0")
	r.start(nil, "0=vsock:16:8000", "vsock:8001="+outside.Addr().String(), "0=vsock:16:9")
	r.exchange(r.dial(r.relay.Routes()[0].From), inside)
	r.exchange(r.dial("vsock:3:8001"), outside)

	if got := testkit.Must(io.ReadAll(r.dial(r.relay.Routes()[2].From))); len(got) > 0 {
		t.Errorf("a dead route gave %q", got)
	}
	r.awaitReport("cannot reach vsock:16:9")
}

func TestIdleConnectionGivesUpItsPlace(t *testing.T) {
	r := newRig(t)
	inside := r.listen("vsock:8000")
	const idle = 500 * time.Millisecond
	r.start(func(o *Options) { o.MaxConnections, o.Idle = 1, idle }, "0=vsock:16:8000")
	began, from := time.Now(), r.relay.Routes()[0].From
	silent := r.dial(from)
	defer testkit.Must(inside.Accept()).Close()
	r.exchange(r.dial(from), inside)
	if _, err := silent.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(began) < idle {
		t.Errorf("the second connection got through after %v, and the first gave %v", time.Since(began), err)
	}
}

func TestListenOpensAllOrNothing(t *testing.T) {
	r := newRig(t)
	route := Route{"vsock:1", "127.0.0.1:1"}
	_, err := Listen(Options{Network: r.guest, Routes: []Route{route, route}})
	wantError(t, err, "cannot listen at vsock:1")
	r.listen("vsock:1")
}

func TestBundleIsOnlyForNamedGuests(t *testing.T) {
	r := newRig(t)
	r.start(nil)
	_, _, err := Attach(r.ctx, r.Machine(guestCID+1), bundleAt, 100, nil)
	wantError(t, err, "sent no bundle")
	r.awaitReport("refused a connection from CID 17")

	_, _, err = Attach(r.ctx, r.guest, bundleAt, 5, nil)
	wantError(t, err, "6 bytes, over the limit of 5")

	conn := r.dial(bundleAt)
	fmt.Fprint(conn, strings.Replace(startLine, "/1", "/2", 1))
	if got := testkit.Must(io.ReadAll(conn)); len(got) > 0 {
		t.Errorf("another version got %q", got)
	}
	r.awaitReport("not a guard of this release")
}

func TestMissingRelayOrBundle(t *testing.T) {
	r := newRig(t)
	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	_, _, err := Attach(ended, r.guest, bundleAt, 100, nil)
	wantError(t, err, "rollcall relay")

	r.start(func(o *Options) { o.Bundle = func() ([]byte, error) { return nil, os.ErrNotExist } })
	_, _, err = Attach(r.ctx, r.guest, bundleAt, 100, nil)
	wantError(t, err, "see its output")
	r.awaitReport("file does not exist")
}

func TestRoutesStayOpenWhileAGuardDrains(t *testing.T) {
	r := newRig(t)
	outside := r.listen("127.0.0.1:0")
	r.start(nil, "vsock:8001="+outside.Addr().String())
	asked, drain := context.WithCancel(r.ctx)
	bundle, console, err := Attach(r.ctx, r.guest, bundleAt, 6, drain)
	if err != nil || string(bundle) != "secret" {
		t.Fatalf("got %q, %v", bundle, err)
	}
	r.stop()
	<-asked.Done()
	r.exchange(r.dial("vsock:3:8001"), outside)
	fmt.Fprintln(console, strings.Repeat("x", maxLineSize)+"last words")
	console.Close()
	r.awaitReport("guest 16: last words")
	if err := errors.Join(r.wait(), r.ctx.Err()); err != nil {
		t.Error(err)
	}
}

func TestGuardOutlivesItsRelay(t *testing.T) {
	r := newRig(t)
	first := testkit.Must(r.Machine(hostCID).Listen("vsock:7000"))
	var crashed sync.WaitGroup
	crashed.Go(func() {
		conn := testkit.Must(first.Accept())
		testkit.Must(io.ReadFull(conn, make([]byte, len(startLine))))
		fmt.Fprint(conn, "\x00\x00\x00\x00")
		first.Close()
		conn.Close()
	})
	asked, drain := context.WithCancel(r.ctx)
	_, console, err := Attach(r.ctx, r.guest, bundleAt, 6, drain)
	if err != nil {
		t.Fatal(err)
	}
	defer console.Close()
	crashed.Wait()
	for range 2 * backlog {
		fmt.Fprintln(console, "with nobody listening")
	}

	r.start(func(o *Options) { o.Drain = time.Millisecond })
	r.awaitReport("guest 16 has connected")
	if asked.Err() != nil {
		t.Error("the guard drained unasked")
	}
	r.stop()
	wantError(t, r.wait(), "has not stopped")
	if <-asked.Done(); r.ctx.Err() != nil {
		t.Error("the second relay could not stop the guard")
	}
}

func FuzzParseRoute(f *testing.F) {
	f.Add(":80=vsock:16:1")
	f.Add("vsock:1=log.example:1")
	f.Fuzz(func(t *testing.T, text string) {
		if route, err := ParseRoute(text); err == nil && testkit.Must(ParseRoute(route.From+"="+route.To)) != route {
			t.Errorf("%q does not read back as %v", text, route)
		}
	})
}

func FuzzReadBundle(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if bundle, err := readSized(bytes.NewReader(data), 64); err == nil && (len(bundle) > 64 || !bytes.HasPrefix(data[4:], bundle)) {
			t.Errorf("got %q", bundle)
		}
	})
}
