package relay

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/socket"
)

// answer serves a connection to the bundle's port.
func (r *Relay) answer(_ context.Context, conn net.Conn) {
	cid, _ := socket.PeerCID(conn)
	leave := sync.OnceFunc(func() {
		r.countGuards(-1)
		select {
		case r.left <- struct{}{}:
		default:
		}
	})
	r.countGuards(1)
	defer leave()
	switch greeting, err := r.greet(conn); {
	case err != nil:
		r.report("guest %d was not served: %v", cid, err)
	case greeting == spoolLine:
		leave()
		r.keepSpool(conn)
	default:
		r.attend(cid, conn)
	}
}

// attend serves one guard for as long as it runs.
func (r *Relay) attend(cid uint32, conn net.Conn) {
	r.report("guest %d has connected", cid)
	var wg sync.WaitGroup
	defer wg.Wait()
	gone := make(chan struct{})
	defer close(gone)
	wg.Go(func() {
		select {
		case <-r.stopping:
			_, _ = conn.Write([]byte{drainByte}) // If it fails, so does the reading below.
		case <-gone:
		}
	})
	for output := bufio.NewReaderSize(conn, maxLineSize); ; {
		line, _, err := output.ReadLine()
		if err != nil {
			r.report("guest %d has left", cid)
			return
		}
		r.report("guest %d: %s", cid, line)
	}
}

func (r *Relay) greet(conn net.Conn) (greeting string, err error) {
	if err := conn.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return "", err
	}
	line := make([]byte, len(startLine))
	if _, err := io.ReadFull(conn, line); err != nil {
		return "", err
	}
	switch string(line) {
	case againLine, spoolLine:
	case startLine:
		bundle, err := r.options.Bundle()
		if err != nil {
			return "", err
		}
		if _, err := conn.Write(appendSized(nil, bundle)); err != nil {
			return "", err
		}
	default:
		return "", fmt.Errorf("it sent %q, and is not a guard of this release", line)
	}
	return string(line), conn.SetDeadline(time.Time{})
}
