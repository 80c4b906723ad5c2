package dial

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
	"github.com/rollcall-log/rollcall/policy"
)

// No call is made, and so no connection.
func TestListsOfFrontEnds(t *testing.T) {
	most := "127.0.0.1:1" + strings.Repeat(", tls://[::1]:2", 15)
	for list, says := range map[string]string{
		most:                  "",
		most + ",127.0.0.1:3": "limit of 16",
		"localhost":           "must be HOST:PORT",
		"localhost:":          "must be HOST:PORT",
		"localhost:65536":     "must be HOST:PORT",
		"https://localhost":   "must be HOST:PORT",
		"127.0.0.1:1,":        "must be HOST:PORT",
		"vsock:3:8081":        "inside an enclave",
	} {
		conn, err := Dialer{}.FrontEnds(list)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (says == "") || (err != nil && !strings.Contains(err.Error(), says)) {
			t.Errorf("%s: got %v, want %q", list, err, says)
		}
	}
}

func TestASubmitterTakesUpARenewedCertificate(t *testing.T) {
	authority, dir := tlstest.New(), t.TempDir()
	config := authority.Client(authority.Issue())
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, config.RootCAs
	listener, server := testkit.Must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	p, both := &policy.Policy{Ingest: "tls://" + listener.Addr().String()}, filepath.Join(dir, "both.pem")
	p.IngestTLS.CAFile, p.IngestTLS.Certificate, p.IngestTLS.Key = filepath.Join(dir, "ca.pem"), both, both
	install := func(pair []byte) {
		if err := errors.Join(os.WriteFile(both, pair, 0o600), os.WriteFile(p.IngestTLS.CAFile, authority.Root(), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	expired := authority.IssueUntil(time.Unix(1e9, 0))
	for name, c := range map[string]struct {
		atStart, later []byte
		admitted       bool
	}{
		"not renewed":  {expired, expired, false},
		"renewed":      {expired, authority.Issue(), true},
		"half written": {authority.Issue(), expired[:100], true},
	} {
		install(c.atStart)
		conn := testkit.Must(Policy(p))
		install(c.later)
		if _, err := healthpb.NewHealthClient(conn).Check(t.Context(), nil); (err == nil) != c.admitted {
			t.Errorf("%s: got %v", name, err)
		}
		conn.Close()
	}
}
