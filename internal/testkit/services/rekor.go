package services

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/trillian"
)

// Rekor is a rekor-server on a Trillian of its own.
type Rekor struct {
	*Process
	URL string
	// KeyFile has its public key in PEM, which a restart does not change.
	KeyFile string
}

// StartRekor returns once the server listens. Call it only within [Isolated] or [IsolatedFigure]: the server opens
// its metrics port on every interface, and has no setting against that.
func StartRekor(t testing.TB) *Rekor {
	t.Helper()
	needOnlyLoopback(t)
	path, dir, address, storage := find(t, "rekor-server"), t.TempDir(), FreeAddress(t), StartTrillian(t)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	check(t, err)
	save := func(name, kind string, der []byte) string {
		file := filepath.Join(dir, name)
		check(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	flags := []string{
		"serve", "--rekor_server.address=127.0.0.1", "--port=" + port(address), "--rekor_server.hostname=rekor.example",
		"--rekor_server.signer=" + save("rekor.key", "PRIVATE KEY", private), "--enable_retrieve_api=false",
		"--trillian_log_server.address=127.0.0.1", "--trillian_log_server.port=" + port(storage.Address),
		fmt.Sprint("--trillian_log_server.tlog_id=", storage.NewTree(t, trillian.TreeType_LOG)),
	}
	return &Rekor{URL: "http://" + address, KeyFile: save("rekor.pem", "PUBLIC KEY", public), Process: start(t, &Process{
		name: "rekor-server", fatal: syscall.SIGKILL, ready: listening(address),
		command: func() *exec.Cmd {
			cmd := exec.Command(path, flags...)
			cmd.Env = []string{"HOME=" + dir} // It takes settings from both.
			return cmd
		},
	})}
}

func needOnlyLoopback(t testing.TB) {
	t.Helper()
	interfaces, err := net.Interfaces()
	check(t, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("this test needs a network namespace that has only loopback, and this one has %s", i.Name)
		}
	}
}
