package services

import (
	"context"
	"crypto/ed25519"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Litewitness is torchwood's witness, with an ssh-agent of its own.
type Litewitness struct {
	*Process
	URL string
}

// StartLitewitness returns a witness with that name and key, which knows the log with the given verifier key.
func StartLitewitness(t testing.TB, name string, key ed25519.PrivateKey, logKey string) *Litewitness {
	t.Helper()
	database, address, socket := filepath.Join(t.TempDir(), "witness.db"), FreeAddress(t), startAgent(t, key)
	origin, _, _ := strings.Cut(logKey, "+")
	run(t, exec.Command(find(t, "witnessctl"), "add-log", "-db", database, "-origin", origin))
	run(t, exec.Command(find(t, "witnessctl"), "add-key", "-db", database, "-origin", origin, "-key", logKey))
	public, err := ssh.NewPublicKey(key.Public())
	check(t, err)
	path := find(t, "litewitness")
	return &Litewitness{URL: "http://" + address, Process: start(t, &Process{
		name: "litewitness", fatal: syscall.SIGKILL, ready: listening(address),
		command: func() *exec.Cmd {
			return exec.Command(path, "-name", name, "-db", database, "-listen", address, "-ssh-agent", socket, "-key", ssh.FingerprintSHA256(public))
		},
	})}
}

// startAgent returns the socket of a new ssh-agent that holds only the key.
func startAgent(t testing.TB, key ed25519.PrivateKey) (socket string) {
	t.Helper()
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "agent")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	path, socket := find(t, "ssh-agent"), filepath.Join(dir, "socket")
	start(t, &Process{
		name: "ssh-agent", fatal: syscall.SIGKILL,
		command: func() *exec.Cmd { return exec.Command(path, "-D", "-a", socket) },
		ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
			if err != nil {
				return err
			}
			defer conn.Close()
			return agent.NewClient(conn).Add(agent.AddedKey{PrivateKey: key})
		},
	})
	return socket
}
