package quota

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
)

func address(text string) net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(text)) }

func TestWhoIsOnePeer(t *testing.T) {
	for _, c := range []struct {
		a, b net.Addr
		same bool
	}{
		{address("192.0.2.1:1"), address("192.0.2.1:2"), true},
		{address("192.0.2.1:1"), address("[::ffff:192.0.2.1]:2"), true},
		{address("192.0.2.1:1"), address("192.0.2.2:1"), false},
		{address("[2001:db8::1]:1"), address("[2001:db8::2]:1"), true},
		{address("[2001:db8::1]:1"), address("[2001:db8:0:1::1]:1"), false},
		{nil, &net.UnixAddr{Name: "socket"}, true},
		{nil, address("192.0.2.1:1"), false},
	} {
		s := New(1)
		if s.Try(c.a) == nil || (s.Try(c.b) == nil) != c.same {
			t.Errorf("%v and %v: want one peer = %v", c.a, c.b, c.same)
		}
	}
}

func TestAPeerWaitsOnlyForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, busy := New(1), address("192.0.2.1:1")
		first := s.Try(busy)
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2)
		for _, ctx := range []context.Context{ctx, t.Context()} {
			go func() {
				release, err := s.Wait(ctx, busy)
				if err == nil {
					release()
				}
				results <- err
			}()
		}
		synctest.Wait()
		other, err := s.Wait(t.Context(), address("192.0.2.2:1"))
		if err != nil || len(results) != 0 {
			t.Fatalf("another peer got %v, and %d of the busy one's did not wait", err, len(results))
		}
		other()
		cancel()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled wait returned %v", err)
		}
		first()
		if err := <-results; err != nil || len(s.peers) != 0 {
			t.Errorf("the last wait returned %v, and %d peers are remembered", err, len(s.peers))
		}
	})
}

func TestListenerClosesWhatIsOverTheLimit(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	refused, accepted := make(chan net.Addr, 1), make(chan net.Conn)
	l := Listener(inner, 2, func(peer net.Addr) { refused <- peer })
	defer l.Close()
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			accepted <- c
		}
	}()
	connect := func() net.Conn {
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		return c
	}
	connect()
	connect()
	first, second := <-accepted, <-accepted
	defer second.Close()
	third := connect()
	if _, err := third.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || (<-refused).String() != third.LocalAddr().String() {
		t.Fatalf("the third connection got %v", err)
	}
	first.Close()
	first.Close() // Servers close twice, which must free one slot.
	connect()
	defer (<-accepted).Close()
	if fifth := connect(); (<-refused).String() != fifth.LocalAddr().String() {
		t.Error("another connection was refused")
	}
}
