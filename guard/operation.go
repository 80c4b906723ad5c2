package guard

import (
	"crypto/tls"
	"io"
	"log/slog"
	"time"

	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// operation is the part of a configuration that says how a guard is run, and not what it checks.
// docs/operating.md lists its keys.
type operation struct {
	drain, drainDelay   time.Duration
	admin, spool        string
	tls                 *tlsConfig
	adminTLS, ingestTLS *tls.Config
	jsonLogs            bool
	logLevel            slog.Level
}

var operationKeys = []string{"drain", "drain_delay", "admin", "spool", "tls", "admin_tls", "ingest_tls", "allow_plaintext", "logging"}

func (c *Config) loadOperation(doc yamlfile.Value) {
	c.drain = doc.Get("drain").Duration(30*time.Second, 100*time.Millisecond, day)
	c.drainDelay = doc.Get("drain_delay").Duration(0, 0, time.Hour)
	c.admin = address(doc.Get("admin"), socket.CheckListen)
	if doc.Has("spool") {
		c.spool = doc.Need("spool").Path()
	}
	logging := doc.Get("logging").Keys("format", "level")
	c.jsonLogs = logging.Get("format").OneOf("text", "json") == "json"
	c.logLevel = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn,
		"error": slog.LevelError}[logging.Get("level").OneOf("info", "debug", "warn", "error")]
}

// AdminAddress returns where [Environment.Admin] is to listen: HOST:PORT, vsock:PORT, or "" for nowhere.
func (c *Config) AdminAddress() string { return c.admin }

// SpoolFolder returns the host's folder for signed batches, or "" if there is none.
func (c *Config) SpoolFolder() string { return c.spool }

// Logger returns one that writes to w, in the configured format and from the configured level up.
func (c *Config) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.logLevel}
	if c.jsonLogs {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
