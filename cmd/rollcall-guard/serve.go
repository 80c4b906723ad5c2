package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/socket"
)

// serve takes a spool if the folder is not this machine's own.
func (m machine) serve(ctx context.Context, config *guard.Config, declared *guard.Declared, spool guard.Spool) int {
	env := guard.Environment{GPUEvidence: guard.GPUHelpers(m.helpers), Helpers: m.helpers, Dial: m.network.Dial, Spool: spool,
		Logger: config.Logger(m.stderr)}
	status, err := m.serveIn(ctx, config, declared, env)
	if _, isJSON := env.Logger.Handler().(*slog.JSONHandler); isJSON && err != nil {
		env.Logger.Error("the guard has failed", "error", err, "exit_status", status)
		return status
	}
	return m.fail(status, err)
}

// serveIn returns an error with the exit status that it calls for.
func (m machine) serveIn(ctx context.Context, config *guard.Config, declared *guard.Declared, env guard.Environment) (int, error) {
	t, err := m.openTEE(config.TEE, config.Collateral != "")
	if err != nil {
		return exitFailed, err
	}
	conn, err := dial.Dialer{TLS: config.IngestTLS(), Network: &m.network}.FrontEnds(config.Ingest)
	if err != nil {
		return exitUsage, err
	}
	defer conn.Close()
	env.TEE, env.Ingest = t, conn
	if entropy, ok := t.(io.Reader); ok {
		env.Entropy = entropy
	}
	if address := config.AdminAddress(); address != "" {
		if env.Admin, err = m.network.Listen(address); err != nil {
			return exitUsage, fmt.Errorf("admin: %w", err)
		}
		defer env.Admin.Close()
	}
	g, err := guard.New(config, declared, env)
	if err != nil {
		return exitUsage, err
	}
	listener, err := m.network.Listen(config.Listen)
	if err != nil {
		return exitUsage, err
	}
	publicTLS, adminTLS := config.ServesTLS()
	if env.Admin != nil {
		fmt.Fprintf(m.stdout, "admin at %s\n", location(config.AdminAddress(), env.Admin, adminTLS))
	}

	kind := t.Platform()
	if _, ok := t.(simulatedTEE); ok {
		kind = "SIMULATED"
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	served := make(chan struct{})
	defer close(served)
	wg.Go(func() {
		select {
		case <-g.Ready():
			fmt.Fprintf(m.stdout, "serving at %s in a %s enclave\n", location(config.Listen, listener, publicTLS), kind)
		case <-served:
		}
	})
	return exitFailed, g.Serve(ctx, listener)
}

func location(address string, l net.Listener, secure bool) string {
	switch {
	case socket.IsVsock(address):
		return address
	case secure:
		return "https://" + l.Addr().String()
	}
	return "http://" + l.Addr().String()
}
