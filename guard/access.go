package guard

import (
	"crypto/tls"
	"strings"

	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// maxRootsSize has room for a system's whole file of authorities.
const maxRootsSize = 512 << 10

// loadAccess reads how the guard's listeners and its connection to the log are protected.
func (c *Config) loadAccess(doc yamlfile.Value) {
	// An empty "tls" must not pass for none, and leave the guard speaking plain HTTP.
	if doc.Has("tls") {
		c.tls = c.loadTLS(doc.Need("tls"))
	}
	if doc.Has("admin_tls") {
		doc.Need("admin")
		if pair := c.loadKeyPair(doc.Need("admin_tls").Keys("certificate", "key")); pair != nil {
			c.adminTLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*pair}}
		}
	}
	if doc.Has("ingest_tls") {
		c.ingestTLS = c.loadIngestTLS(doc.Need("ingest_tls"))
	}
	if strings.Contains(strings.ToLower(c.Ingest), yamlfile.TLSPrefix+"vsock:") && (c.ingestTLS == nil || c.ingestTLS.ServerName == "") {
		doc.Get("ingest").Fail(`names no host to check the log's certificate against; add "server_name" under "ingest_tls"`)
	}
	plain := doc.Get("allow_plaintext").Bool()
	if c.tls == nil && !plain {
		checkPlaintext(doc.Get("listen"), "tls")
	}
	if c.adminTLS == nil && !plain {
		checkPlaintext(doc.Get("admin"), "admin_tls")
	}
}

// checkPlaintext leaves what lies beyond vsock to the relay.
func checkPlaintext(address yamlfile.Value, tlsKey string) {
	if address.Present() && !socket.IsVsock(address.Text()) && secure.BeyondLoopback(address.Text()) {
		address.Fail(secure.Exposed, tlsKey)
	}
}

func (c *Config) loadIngestTLS(v yamlfile.Value) *tls.Config {
	v.Keys("ca_file", "certificate", "key", "server_name")
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: v.Get("server_name").Text()}
	// An empty "ca_file" must not pass for none, which trusts all of the system's authorities.
	if v.Has("ca_file") {
		var err error
		if config.RootCAs, err = userfile.Roots(c.read(v.Need("ca_file"), maxRootsSize)); err != nil {
			v.Get("ca_file").Fail("names a file that %w", err)
		}
	}
	if v.Has("certificate") || v.Has("key") {
		if pair := c.loadKeyPair(v); pair != nil {
			config.Certificates = []tls.Certificate{*pair}
		}
	}
	return config
}

// ServesTLS reports whether clients must speak TLS to the guard, and to its admin listener.
func (c *Config) ServesTLS() (public, admin bool) { return c.tls != nil, c.adminTLS != nil }

// IngestTLS returns what to connect with to an address in [Config.Ingest] that starts with tls://. It is nil if the
// defaults will do.
func (c *Config) IngestTLS() *tls.Config { return c.ingestTLS.Clone() }
