package secure

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
)

func TestBeyondLoopback(t *testing.T) {
	for want, addresses := range map[bool][]string{
		false: {"127.0.0.1:0", "127.9.9.9:80", "[::1]:80", "LocalHost:80", "[::ffff:127.0.0.1]:80"},
		true:  {"", ":80", "0.0.0.0:80", "[::]:80", "192.0.2.1:80", "log.example:80", "localhost.example:80", "127.0.0.1.example:80", "0:80"},
	} {
		for _, address := range addresses {
			if BeyondLoopback(address) != want {
				t.Errorf("%q: want %v", address, want)
			}
		}
	}
}

func TestRenewedFilesAreTakenUp(t *testing.T) {
	dir, version := t.TempDir(), int64(0)
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		version++ // File times are too coarse to tell quick writes apart.
		if os.WriteFile(path, data, 0o600) != nil || os.Chtimes(path, time.Time{}, time.Unix(version, 0)) != nil {
			t.Fatal("cannot write", path)
		}
		return path
	}
	first, second := tlstest.New(), tlstest.New()
	both := write("both.pem", append([]byte("\ufeff"), bytes.ReplaceAll(first.Issue(), []byte("\n"), []byte("\r\n"))...))
	var said bytes.Buffer
	config := testkit.Must(Settings{Certificate: both, Key: both, ClientCA: write("clients.pem", first.Root())}.Config(slog.New(slog.NewTextHandler(&said, nil))))
	l := Wrap(testkit.Must(net.Listen("tcp", "127.0.0.1:0")), config)
	defer l.Close()
	connects := func(client *tls.Config) bool {
		served := make(chan error)
		go func() {
			conn := testkit.Must(l.Accept())
			err := conn.(*tls.Conn).Handshake()
			conn.Close()
			served <- err
		}()
		if conn, err := tls.Dial("tcp", l.Addr().String(), client); err == nil {
			defer conn.Close()
			_, _ = io.Copy(io.Discard, conn)
		}
		return <-served == nil
	}
	if !connects(first.Client(first.Issue())) || connects(first.Client()) || connects(first.Client(second.Issue())) {
		t.Error("it does not take exactly the clients of its authority")
	}
	write("both.pem", []byte("half written"))
	if !connects(first.Client(first.Issue())) || !strings.Contains(said.String(), "the old ones stay") {
		t.Errorf("a broken renewal took effect, or went unreported: %s", &said)
	}
	write("both.pem", second.Issue())
	write("clients.pem", second.Root())
	if !connects(second.Client(second.Issue())) || connects(second.Client(first.Issue())) {
		t.Error("the renewal did not take effect")
	}
}

func TestAFailedRenewalIsTriedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "both.pem")
	write := func(data []byte, version int64) {
		if os.WriteFile(path, data, 0o600) != nil || os.Chtimes(path, time.Time{}, time.Unix(version, 0)) != nil {
			t.Fatal("cannot write", path)
		}
	}
	write(tlstest.New().Issue(), 1)
	var said bytes.Buffer
	config := testkit.Must(Settings{Certificate: path, Key: path}.Config(slog.New(slog.NewTextHandler(&said, nil))))
	inForce := func() *tls.Config { return testkit.Must(config.GetConfigForClient(nil)) }
	old, renewed := inForce(), tlstest.New().Issue()
	write(make([]byte, len(renewed)), 2)
	for range 2 {
		if inForce() != old || strings.Count(said.String(), "the old ones stay") != 1 {
			t.Fatalf("a broken renewal took effect, or was not reported once: %s", &said)
		}
	}
	write(renewed, 2) // Like a change of owner, this leaves the size, time and mode as they were.
	if inForce() == old {
		t.Error("the files were not read again")
	}
}

func TestListenersShareOneRenewal(t *testing.T) {
	ca, dir := tlstest.New(), t.TempDir()
	s := Settings{Certificate: filepath.Join(dir, "both.pem"), Key: filepath.Join(dir, "both.pem"), ClientCA: filepath.Join(dir, "clients.pem")}
	issue := func(until time.Time) {
		if errors.Join(os.WriteFile(s.Key, ca.IssueUntil(until), 0o600), os.Chtimes(s.Key, time.Time{}, until), os.WriteFile(s.ClientCA, ca.Root(), 0o600)) != nil {
			t.Fatal("cannot write to", dir)
		}
	}
	issue(time.Unix(1e9, 0))
	c := testkit.Must(s.Open(slog.New(slog.DiscardHandler)))
	renewed := time.Unix(2e9, 0)
	if issue(renewed); !c.Expiry().Equal(renewed) {
		t.Errorf("with no client since the renewal, the expiry is %v", c.Expiry())
	}
	for want, config := range map[tls.ClientAuthType]*tls.Config{tls.NoClientCert: c.Public(), tls.RequireAndVerifyClientCert: c.Restricted()} {
		if got := testkit.Must(config.GetConfigForClient(nil)); got.ClientAuth != want || !got.Certificates[0].Leaf.NotAfter.Equal(renewed) {
			t.Errorf("got %v until %v, want %v", got.ClientAuth, got.Certificates[0].Leaf.NotAfter, want)
		}
	}
}
