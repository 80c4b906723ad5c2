//go:build services

package server

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
)

// An identity is a self-signed certificate for the loopback address.
type identity struct{ tls.Certificate }

func newIdentity() identity {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return identity{server.TLS.Certificates[0]}
}

func (id identity) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(testkit.Must(x509.ParseCertificate(id.Certificate.Certificate[0])))
	return &tls.Config{RootCAs: roots}
}

// save writes the certificate and the key into one file, which belongs to the folder's owner.
func (id identity) save(t *testing.T, dir string) string {
	path, owner := filepath.Join(dir, "identity.pem"), testkit.Must(os.Stat(dir)).Sys().(*syscall.Stat_t)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(id.PrivateKey))})...)
	if err := errors.Join(os.WriteFile(path, text, 0o600), os.Chown(path, int(owner.Uid), int(owner.Gid))); err != nil {
		t.Fatal(err)
	}
	return path
}

// before returns an address that ends TLS in front of another.
func (id identity) before(t *testing.T, address string) string {
	listener := testkit.Must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{id.Certificate}, NextProtos: []string{"h2"}}))
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			if inner, err := net.Dial("tcp", address); err == nil {
				go pass(inner, outer)
				go pass(outer, inner)
			}
		}
	}()
	return listener.Addr().String()
}

// worksEncrypted checks that a log grows, and that it does not open if any one connection distrusts its server.
func worksEncrypted(s *site, connections ...*tls.Config) {
	f := s.start()
	s.add(f.Log, "leaf", 3)
	s.await(f.Log, 3, 2)
	s.stop(f)
	for _, c := range connections {
		trusted := c.RootCAs
		c.RootCAs = x509.NewCertPool()
		s.wantError(second(s.try(s.cfg)), "unknown authority")
		c.RootCAs = trusted
	}
}

func encryptedMySQLS3(t *testing.T, id identity, db *services.MariaDB, store *services.MinIO) {
	cfg := services.NewMySQLS3(db, store)
	cfg.MySQL.TLS, cfg.S3.TLS, cfg.S3.Endpoint = id.trust(), id.trust(), "https://"+id.before(t, store.Address)
	worksEncrypted(newSite(t, onMySQLS3(cfg)), cfg.MySQL.TLS, cfg.S3.TLS)
}

func encryptedTrillian(t *testing.T, engine *services.Trillian) {
	id, cfg, db := newIdentity(), engine.NewStorage(testkit.Origin), engine.Database
	file := id.save(t, db.Psql("--command", "SHOW data_directory"))
	for _, setting := range []string{"ssl_cert_file = 'FILE'", "ssl_key_file = 'FILE'", "ssl = on"} {
		db.Psql("--command", "ALTER SYSTEM SET "+strings.Replace(setting, "FILE", file, 1))
	}
	db.Psql("--command", "SELECT pg_reload_conf()")
	cfg.TLS, cfg.PostgreSQL.TLS, cfg.Address = id.trust(), id.trust(), id.before(t, cfg.Address)
	s := newSite(t, onTrillian(cfg))
	s.eventually("PostgreSQL offers TLS", func() bool { return db.Psql("--command", "SHOW ssl") == "on" })
	worksEncrypted(s, cfg.TLS, cfg.PostgreSQL.TLS)
}
