package testkit

import (
	"context"
	"io"
	"net"
	"time"
)

// A Stall is a peer that says its opening, and then only a drip each second. Use it inside a synctest bubble.
type Stall struct{ Opening, Drip string }

// Play returns when the other end hangs up.
func (s Stall) Play(conn net.Conn) {
	defer conn.Close()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = io.Copy(io.Discard, conn)
	}()
	for next := s.Opening; ; next = s.Drip {
		if next != "" {
			_, _ = io.WriteString(conn, next)
		}
		select {
		case <-gone:
			return
		case <-time.After(time.Second):
		}
	}
}

// Dial connects to the peer as a server in memory, which begins once it has been spoken to.
func (s Stall) Dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		_, _ = far.Read(make([]byte, 1))
		s.Play(far)
	}()
	return near, nil
}
