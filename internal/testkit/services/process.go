// Package services starts real outside programs for the tests that have the build tag "services". Each listens on a
// free loopback port, keeps its data in a temporary folder, and ends with the test. "make test-services" installs them.
package services

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	// shownOutput is how much of a program's output a failed test shows.
	shownOutput = 3 << 10
)

// A Process is a program that can crash and come back, with the same address and data.
type Process struct {
	t       testing.TB
	name    string
	command func() *exec.Cmd
	ready   func(context.Context) error
	// fatal is the signal that ends the program and its children with no time to tidy up.
	fatal  syscall.Signal
	output string

	running *os.Process
	exited  chan struct{}
}

func start(t testing.TB, p *Process) *Process {
	t.Helper()
	p.t, p.output = t, filepath.Join(t.TempDir(), "output")
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			output, _ := os.ReadFile(p.output)
			t.Logf("the last output of %s:\n%s", p.name, output[max(0, len(output)-shownOutput):])
		}
	})
	p.Start()
	return p
}

// Start runs the program again after Kill, and waits until it answers.
func (p *Process) Start() {
	p.t.Helper()
	output, err := os.OpenFile(p.output, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(p.t, err)
	defer output.Close()
	cmd := p.command()
	cmd.Stdout, cmd.Stderr = output, output
	endWithParent(cmd, p.fatal)
	check(p.t, cmd.Start())
	exited := make(chan struct{})
	p.running, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.Now().Add(startTimeout); ; {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		err := p.ready(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("%s does not answer: %v", p.name, err)
		}
		select {
		case <-exited:
			p.t.Fatalf("%s ended as it started: %v", p.name, cmd.ProcessState)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Kill ends the program as a crash would.
func (p *Process) Kill() {
	if p.running != nil {
		_ = p.running.Signal(p.fatal)
		<-p.exited
		p.running = nil
	}
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func port(address string) string {
	_, number, _ := net.SplitHostPort(address)
	return number
}

func listening(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// find returns the real path of a program, beside which are the others of its package.
func find(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf(`%v; run "make test-services", which installs it`, err)
	}
	path, err = filepath.EvalSymlinks(path)
	check(t, err)
	return path
}

func run(t testing.TB, cmd *exec.Cmd) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &complaints)
	}
	return bytes.TrimSpace(output)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
