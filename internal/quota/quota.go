// Package quota shares something out among the peers of a server, so that no address can take it all.
package quota

import (
	"context"
	"net"
	"net/netip"
	"sync"
)

// Slots lets each peer hold a number of them. It remembers only the peers that hold or await one.
type Slots struct {
	each  int
	mu    sync.Mutex
	peers map[netip.Prefix]*peer
}

type peer struct {
	held chan struct{}
	// users counts those who hold or await a slot, and is guarded by the mutex of Slots.
	users int
}

// New returns slots of which each peer may hold the given number.
func New(each int) *Slots { return &Slots{each: each, peers: map[netip.Prefix]*peer{}} }

// peerOf takes an IPv6 /64 for one peer, since one machine commonly has that many addresses. All that are not on TCP
// are one peer too.
func peerOf(addr net.Addr) netip.Prefix {
	tcp, _ := addr.(*net.TCPAddr)
	ip := tcp.AddrPort().Addr().Unmap()
	prefix, _ := ip.Prefix(min(ip.BitLen(), 64)) // The length fits the address.
	return prefix
}

func (s *Slots) join(addr net.Addr) (p *peer, leave func()) {
	key := peerOf(addr)
	s.mu.Lock()
	defer s.mu.Unlock()
	if p = s.peers[key]; p == nil {
		p = &peer{held: make(chan struct{}, s.each)}
		s.peers[key] = p
	}
	p.users++
	return p, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if p.users--; p.users == 0 {
			delete(s.peers, key)
		}
	}
}

// Try takes a slot if the peer has one free, and otherwise returns nil. Call release once.
func (s *Slots) Try(addr net.Addr) (release func()) {
	p, leave := s.join(addr)
	select {
	case p.held <- struct{}{}:
		return func() { <-p.held; leave() }
	default:
		leave()
		return nil
	}
}

// Wait takes a slot, waiting only for others of the same peer. Call release once.
func (s *Slots) Wait(ctx context.Context, addr net.Addr) (release func(), err error) {
	p, leave := s.join(addr)
	select {
	case p.held <- struct{}{}:
		return func() { <-p.held; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}
