// Command rollcall-guard is the reverse proxy that runs inside an enclave.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/relay"
	"github.com/rollcall-log/rollcall/internal/release"
	"github.com/rollcall-log/rollcall/internal/socket"
)

const usage = `Usage:
  rollcall-guard --config FILE            enrol and serve until SIGTERM, SIGINT or SIGHUP, then drain
  rollcall-guard --config vsock:CID:PORT  the same, with the files that "rollcall relay" serves there
  rollcall-guard --evidence PLATFORM      write evidence with all-zero user data: nitro, sev-snp, tdx or simulated
  rollcall-guard --measurement            print this program's SIMULATED measurement, for a policy
  rollcall-guard --version                print its version

Exit status: 0 drained; 1 could not attest, enrol or drain; 2 wrong usage or configuration.
`

const exitFailed, exitUsage = 1, 2

func main() {
	guard.Init()
	m := machine{network: socket.System(), openTEE: openTEE, helpers: "/usr/libexec/rollcall", stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(m.run(untilSignalled(), os.Args[1:]))
}

func untilSignalled() context.Context {
	// Whatever reads the output may end first, as in a pipeline whose terminal closes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if !signal.Ignored(syscall.SIGHUP) {
		// A closing terminal may send several, so they stay caught.
		hangUps := make(chan os.Signal, 1)
		signal.Notify(hangUps, syscall.SIGHUP)
		go func() { <-hangUps; stop() }()
	}
	return ctx
}

// A machine is all that the program takes from the place where it runs.
type machine struct {
	network        socket.Network
	openTEE        func(platform string, hasCollateral bool) (tee, error)
	helpers        string
	stdout, stderr io.Writer
}

func (m machine) run(ctx context.Context, args []string) (status int) {
	flags := flag.NewFlagSet("rollcall-guard", flag.ContinueOnError)
	flags.SetOutput(m.stderr)
	flags.Usage = func() { fmt.Fprint(m.stderr, usage) }
	config, platform, measurement := flags.String("config", "", ""), flags.String("evidence", "", ""), flags.Bool("measurement", false, "")
	version := flags.Bool("version", false, "")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitUsage
	}
	if flags.NArg() == 0 && flags.NFlag() == 1 {
		switch {
		case socket.IsVsock(*config):
			return m.serveBundle(ctx, *config)
		case *config != "":
			c, declared, err := guard.Load(*config)
			if err != nil {
				return m.fail(exitUsage, err)
			}
			return m.serve(ctx, c, declared, nil)
		case *platform != "":
			return m.writeEvidence(*platform)
		case *version:
			_, err := fmt.Fprintln(m.stdout, "rollcall-guard", release.This())
			return m.fail(exitFailed, err)
		case *measurement:
			digest, err := measure()
			if err == nil {
				_, err = fmt.Fprintln(m.stdout, digest)
			}
			return m.fail(exitFailed, err)
		}
	}
	flags.Usage()
	return exitUsage
}

// fail reports err and returns status, or returns 0 if there is no error.
func (m machine) fail(status int, err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(m.stderr, "rollcall-guard:", err)
	return status
}

// writeEvidence takes no user data: whoever could choose it could enrol a key of their own as this guard.
func (m machine) writeEvidence(platform string) int {
	t, err := m.openTEE(platform, false)
	if errors.Is(err, errUnknownPlatform) {
		return m.fail(exitUsage, err)
	} else if err != nil {
		return m.fail(exitFailed, err)
	}
	document, err := t.Sample()
	if err == nil {
		_, err = m.stdout.Write(document)
	}
	return m.fail(exitFailed, err)
}

func (m machine) serveBundle(ctx context.Context, address string) int {
	if err := socket.CheckDial(address); err != nil {
		return m.fail(exitUsage, err)
	}
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	bundle, console, err := relay.Attach(ctx, m.network, address, guard.MaxBundleSize, drain)
	if err != nil {
		return m.fail(exitFailed, err)
	}
	defer console.Close()
	m.stdout, m.stderr = io.MultiWriter(console, m.stdout), io.MultiWriter(console, m.stderr)
	config, declared, err := guard.OpenBundle(bundle)
	if err != nil {
		return m.fail(exitUsage, err)
	}
	return m.serve(ctx, config, declared, console.Spool())
}
