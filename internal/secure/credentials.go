package secure

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

// Credentials are a server's TLS files. They are read again when they change, so that a renewal needs no restart.
type Credentials struct {
	settings Settings
	logger   *slog.Logger

	mu sync.Mutex
	// tried describes the files when they were last read, with success or not.
	tried   string
	failed  bool
	inForce configs
}

type configs struct{ public, restricted *tls.Config }

func (c configs) expiry() time.Time { return c.public.Certificates[0].Leaf.NotAfter }

// Open reads the files. It returns nil without a certificate.
func (s Settings) Open(logger *slog.Logger) (*Credentials, error) {
	if s.Certificate == "" {
		if s.ClientCA != "" {
			return nil, errors.New("client certificates need TLS")
		}
		return nil, nil
	}
	c := &Credentials{settings: s, logger: logger}
	if err := c.renew(); err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return c, nil
}

// Public is for a listener that takes any client. Nil credentials give nil.
func (c *Credentials) Public() *tls.Config {
	return c.config(func() *tls.Config { return c.current().public })
}

// Restricted is like Public, but with a ClientCA it takes only the clients that those authorities have certified.
func (c *Credentials) Restricted() *tls.Config {
	return c.config(func() *tls.Config { return c.current().restricted })
}

func (c *Credentials) config(current func() *tls.Config) *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current(), nil }}
}

// Expiry is that of the certificate which the next client gets.
func (c *Credentials) Expiry() time.Time { return c.current().expiry() }

func (c *Credentials) current() configs {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.tried != c.describeFiles()
	// What cures a failure may not show in the description: a new owner, say, or a free descriptor.
	if !changed && !c.failed {
		return c.inForce
	}
	// A renewal replaces one file and then the other, so a failure is usually brief.
	err := c.renew()
	if c.failed = err != nil; !c.failed {
		c.logger.Info("read the changed TLS files", "expiry", c.inForce.expiry())
	} else if changed {
		c.logger.Warn("the TLS files have changed and cannot be used; the old ones stay in force", "error", err)
	}
	return c.inForce
}

func (c *Credentials) describeFiles() (text string) {
	for _, path := range []string{c.settings.Certificate, c.settings.Key, c.settings.ClientCA} {
		if info, err := os.Stat(path); err == nil {
			text += fmt.Sprintln(info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return text
}

func (c *Credentials) renew() error {
	c.tried = c.describeFiles()
	pair, err := userfile.ReadKeyPair(c.settings.Certificate, c.settings.Key)
	if err != nil {
		return err
	}
	public := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	restricted := public.Clone()
	if c.settings.ClientCA != "" {
		// A resumed session would outlast the removal of its authority.
		restricted.ClientAuth, restricted.SessionTicketsDisabled = tls.RequireAndVerifyClientCert, true
		if restricted.ClientCAs, err = userfile.ReadRoots(c.settings.ClientCA); err != nil {
			return err
		}
	}
	c.inForce = configs{public, restricted}
	return nil
}
