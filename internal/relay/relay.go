// Package relay joins a guard whose only network is vsock to its host. The host's end forwards connections both
// ways, and stands in for the disk, the terminal and the signals that the guard lacks.
//
// For those, the guard connects and sends the line "rollcall-relay/1 start". The host answers with the length of a
// bundle, in four big-endian bytes, and the bundle. From then on the guard sends its output, and the host at most
// one byte, which asks it to drain. If the connection breaks, the guard makes another with
// "rollcall-relay/1 again", which gets no bundle.
//
// For its spool the guard makes a further connection, with "rollcall-relay/1 spool". It sends '+' to store a batch
// or '-' to remove one, and then the leaf with its length, and the host answers each with 'y' or 'n'.
package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/spool"
)

const (
	startLine = "rollcall-relay/1 start\n"
	againLine = "rollcall-relay/1 again\n"
	spoolLine = "rollcall-relay/1 spool\n"
	drainByte = 'd'

	greetingTimeout = 30 * time.Second
	maxLineSize     = 16 << 10
	retryDelay      = 250 * time.Millisecond
	// linger lets a drained guard's last responses through.
	linger = time.Second
	// warnInterval keeps an outage from flooding the operator's log.
	warnInterval = 10 * time.Second
)

// Options describe the host's end.
type Options struct {
	Network socket.Network
	Routes  []Route
	// Guests are the only context identifiers that may connect over vsock.
	Guests []uint32
	// Bundle, if set, is served at BundleAddress, and called for each guard that starts.
	Bundle        func() ([]byte, error)
	BundleAddress string
	// Spool, if set, keeps the batches of the guards that are served there.
	Spool spool.Folder
	// MaxConnections is for each listener. Further ones wait.
	MaxConnections int
	// Idle ends a forwarded connection that carries nothing for so long. Drain limits the wait for guards to stop.
	Idle, Drain time.Duration
	// Report gets one line for the operator at a time. It may hold a guest's text.
	Report func(line string)
}

// A Relay is the host's end.
type Relay struct {
	options Options
	ports   []port
	routes  []Route
	// stopping is closed when guards are to drain.
	stopping chan struct{}
	// left is signalled whenever a guard leaves.
	left chan struct{}

	mu         sync.Mutex
	guards     int
	lastWarned map[string]time.Time
}

type port struct {
	net.Listener
	handle func(context.Context, net.Conn)
}

// Listen opens every address, or none.
func Listen(o Options) (*Relay, error) {
	r := &Relay{options: o, stopping: make(chan struct{}), left: make(chan struct{}, 1), lastWarned: map[string]time.Time{}}
	open := func(address string, handle func(context.Context, net.Conn)) (string, error) {
		l, err := o.Network.Listen(address)
		if err != nil {
			r.closePorts()
			return "", err
		}
		r.ports = append(r.ports, port{l, handle})
		if socket.IsVsock(address) {
			return address, nil
		}
		return l.Addr().String(), nil
	}
	for _, route := range o.Routes {
		from, err := open(route.From, func(ctx context.Context, conn net.Conn) { r.forward(ctx, route, conn) })
		if err != nil {
			return nil, err
		}
		r.routes = append(r.routes, Route{from, route.To})
	}
	if o.Bundle != nil {
		if _, err := open(o.BundleAddress, r.answer); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Routes returns the routes, with the TCP ports that they took.
func (r *Relay) Routes() []Route { return r.routes }

func (r *Relay) closePorts() {
	for _, p := range r.ports {
		p.Close()
	}
}

// Serve runs until ctx ends. It then asks the guards to drain, and goes on forwarding until they have left, since
// they need the log for that. It fails if one is still there after the drain time.
func (r *Relay) Serve(ctx context.Context) error {
	open, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	var wg sync.WaitGroup
	for _, p := range r.ports {
		wg.Go(func() { r.accept(open, p, &wg) })
	}
	<-ctx.Done()
	close(r.stopping)
	err := r.awaitGuards()
	r.closePorts()
	defer time.AfterFunc(linger, cut).Stop()
	wg.Wait()
	return err
}

func (r *Relay) awaitGuards() error {
	deadline := time.After(r.options.Drain)
	for r.countGuards(0) > 0 {
		select {
		case <-r.left:
		case <-deadline:
			return fmt.Errorf("a guard has not stopped after %v, and an audit may find it lost; give --drain more than the guard's \"drain_delay\" plus \"drain\"", r.options.Drain)
		}
	}
	return nil
}

func (r *Relay) countGuards(change int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.guards += change
	return r.guards
}

func (r *Relay) accept(ctx context.Context, p port, wg *sync.WaitGroup) {
	slots := make(chan struct{}, r.options.MaxConnections)
	for {
		slots <- struct{}{}
		conn, err := p.Accept()
		if errors.Is(err, net.ErrClosed) || (err != nil && ctx.Err() != nil) {
			return
		} else if err != nil {
			r.warn("cannot accept a connection: %v", err)
			<-slots
			time.Sleep(retryDelay)
			continue
		}
		wg.Go(func() {
			defer func() { conn.Close(); <-slots }()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			if cid, ok := socket.PeerCID(conn); ok && !slices.Contains(r.options.Guests, cid) {
				r.warn("refused a connection from CID %d, which --cid does not name", cid)
				return
			}
			p.handle(ctx, conn)
		})
	}
}

func (r *Relay) report(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.options.Report(fmt.Sprintf(format, args...))
}

// warn is report for what may happen with every connection.
func (r *Relay) warn(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.lastWarned[format]) >= warnInterval {
		r.lastWarned[format] = time.Now()
		r.options.Report(fmt.Sprintf(format, args...))
	}
}
