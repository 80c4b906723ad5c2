package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/internal/socket"
)

const (
	// patience is how long a guard that starts waits for its relay.
	patience = time.Minute
	backlog  = 256
)

// A Console is the guard's end. It carries the guard's output to the host, and never makes the guard wait for it.
type Console struct {
	dial  func(context.Context) (net.Conn, error)
	drain func()
	lines chan []byte
	spool *Spool
	// closing asks for the backlog to be sent, and cut gives that up.
	closing, done chan struct{}
	cut           func()
}

// Attach fetches a bundle of at most limit bytes from the relay at an address. From then on, drain is called if
// the host asks for that. A relay that merely goes away asks for nothing.
func Attach(ctx context.Context, network socket.Network, address string, limit int, drain func()) (bundle []byte, c *Console, err error) {
	c = &Console{drain: drain, lines: make(chan []byte, backlog), closing: make(chan struct{}), done: make(chan struct{}),
		dial: func(ctx context.Context) (net.Conn, error) { return network.Dial(ctx, address) }}
	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := c.connect(starting, startLine)
	if err != nil {
		return nil, nil, fmt.Errorf(`nothing answers at %s; start "rollcall relay --config" on the host: %w`, address, err)
	}
	keep := context.AfterFunc(starting, func() { conn.Close() })
	bundle, err = readSized(conn, limit)
	if keep(); err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("the relay at %s sent no bundle; see its output: %w", address, err)
	}
	open, cut := context.WithCancel(context.WithoutCancel(ctx))
	c.cut, c.spool = cut, &Spool{ctx: open, dial: c.dial}
	go c.run(open, conn)
	return bundle, c, nil
}

// connect tries until ctx ends.
func (c *Console) connect(ctx context.Context, greeting string) (net.Conn, error) {
	for {
		conn, err := c.dial(ctx)
		if err == nil {
			if _, err = io.WriteString(conn, greeting); err == nil {
				return conn, nil
			}
			conn.Close()
		}
		if !sleep.For(ctx, retryDelay) {
			return nil, err
		}
	}
}

func (c *Console) run(ctx context.Context, conn net.Conn) {
	defer close(c.done)
	for c.use(ctx, conn) != nil {
		if !sleep.For(ctx, retryDelay) {
			return
		}
		var err error
		if conn, err = c.connect(ctx, againLine); err != nil {
			return
		}
	}
}

// use returns nil once the console is closing and all is sent.
func (c *Console) use(ctx context.Context, conn net.Conn) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	broken := make(chan struct{})
	wg.Go(func() {
		defer close(broken)
		var b [1]byte
		for {
			if _, err := io.ReadFull(conn, b[:]); err != nil || b[0] != drainByte {
				return
			}
			c.drain()
		}
	})
	for {
		select {
		case line := <-c.lines:
			if _, err := conn.Write(line); err != nil {
				return err
			}
		case <-broken:
			return errors.New("the relay hung up")
		case <-c.closing:
			if len(c.lines) == 0 {
				return nil
			}
		}
	}
}

// Write drops p if the host is too far behind.
func (c *Console) Write(p []byte) (int, error) {
	select {
	case c.lines <- slices.Clone(p):
	default:
	}
	return len(p), nil
}

// Close gives the host a moment to take what was written.
func (c *Console) Close() {
	close(c.closing)
	defer c.cut()
	defer time.AfterFunc(linger, c.cut).Stop()
	<-c.done
}
