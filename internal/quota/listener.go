package quota

import (
	"net"
	"sync"
)

// Listener closes at once each connection of a peer that has too many open, and calls refused.
func Listener(l net.Listener, each int, refused func(peer net.Addr)) net.Listener {
	return &listener{l, New(each), refused}
}

type listener struct {
	net.Listener
	slots   *Slots
	refused func(net.Addr)
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if release := l.slots.Try(c.RemoteAddr()); release != nil {
			return &conn{c, sync.OnceFunc(release)}, nil
		}
		l.refused(c.RemoteAddr())
		c.Close()
	}
}

type conn struct {
	net.Conn
	release func()
}

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}
