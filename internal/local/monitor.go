package local

import (
	"net"
	"time"

	"github.com/rollcall-log/rollcall/internal/watch"
)

const monitorDir = "monitor"

// OpenMonitor returns the second verifier's monitor of the system, and a listener for it at the preferred address
// if that is free. The caller runs and closes both.
func (s *System) OpenMonitor(preferred string) (*watch.Monitor, net.Listener, error) {
	l, err := listen(preferred)
	if err != nil {
		return nil, nil, err
	}
	m, err := watch.Open(watch.Config{Dir: s.Path(monitorDir), Logger: s.Logger, Logs: []watch.LogConfig{
		{Policy: s.Policy, Key: s.verifiers[1], Every: 10 * s.Epoch, Poll: s.Epoch, Hold: 10 * time.Second}}})
	if err != nil {
		l.Close()
		return nil, nil, err
	}
	return m, l, nil
}
