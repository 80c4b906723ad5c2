// Command rollcall runs and checks a transparency log of AI safeguard attestations.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/rollcall-log/rollcall/internal/cli"
	"github.com/rollcall-log/rollcall/internal/sandbox"
)

func main() {
	sandbox.Init()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Closing the terminal must not leave a guard lost, unless nohup has asked to go on.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
