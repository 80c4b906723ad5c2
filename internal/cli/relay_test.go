package cli

import (
	"strings"
	"testing"
	"time"
)

// The flags are checked apart from the command, which would go on to open this machine's vsock.
func TestRelayFlags(t *testing.T) {
	const in, out = "8000=vsock:16:8000", "vsock:8001=127.0.0.1:8081"
	for says, edit := range map[string]func(*relayFlags){
		"":                  func(*relayFlags) {},
		"--route or":        func(f *relayFlags) { f.routes = nil },
		"is not a route":    func(f *relayFlags) { f.routes[0] = "8000" },
		"65 routes":         func(f *relayFlags) { f.routes = make([]string, 65) },
		"give --cid":        func(f *relayFlags) { f.cids = nil },
		"no other guest":    func(f *relayFlags) { f.cids, f.routes, f.config = nil, nil, "guard.yaml" },
		"not a guest's":     func(f *relayFlags) { f.cids[0] = 1 },
		"--max-connections": func(f *relayFlags) { f.maxConnections = 0 },
		"at least 1s":       func(f *relayFlags) { f.idle = &duration{} },
		"--allow-plaintext": func(f *relayFlags) { f.routes[0] = "0.0.0.0:" + in },
		"--config-port":     func(f *relayFlags) { f.config, f.configPort = "guard.yaml", 0 },
		"absent.yaml":       func(f *relayFlags) { f.config = "absent.yaml" },
	} {
		f := relayFlags{routes: []string{in, out}, cids: []uint{16}, configPort: 7000, maxConnections: 1, idle: &duration{time.Hour}, drain: &duration{time.Hour}}
		edit(&f)
		if o, err := f.options(); (err == nil) != (says == "") || (err != nil && !strings.Contains(err.Error(), says)) {
			t.Errorf("got %v, want %q", err, says)
		} else if err == nil && (len(o.Routes) != 2 || o.Routes[0].From != "127.0.0.1:8000" || o.Guests[0] != 16 || o.Bundle != nil) {
			t.Errorf("got %+v", o)
		}
	}
}
