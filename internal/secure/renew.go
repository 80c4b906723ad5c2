package secure

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

// renewing reads the files again when they change, so that a new certificate needs no restart.
type renewing struct {
	settings Settings
	logger   *slog.Logger

	mu sync.Mutex
	// tried describes the files when they were last read, with success or not.
	tried  string
	failed bool
	config *tls.Config
}

func (r *renewing) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := r.tried != r.describeFiles()
	// What cures a failure may not show in the description: a new owner, say, or a free descriptor.
	if !changed && !r.failed {
		return r.config, nil
	}
	// A renewal replaces one file and then the other, so a failure is usually brief.
	err := r.renew()
	if r.failed = err != nil; !r.failed {
		r.logger.Info("read the changed TLS files", "expiry", r.config.Certificates[0].Leaf.NotAfter)
	} else if changed {
		r.logger.Warn("the TLS files have changed and cannot be used; the old ones stay in force", "error", err)
	}
	return r.config, nil
}

func (r *renewing) describeFiles() (text string) {
	for _, path := range []string{r.settings.Certificate, r.settings.Key, r.settings.ClientCA} {
		if info, err := os.Stat(path); err == nil {
			text += fmt.Sprintln(info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return text
}

func (r *renewing) renew() error {
	r.tried = r.describeFiles()
	pair, err := userfile.ReadKeyPair(r.settings.Certificate, r.settings.Key)
	if err != nil {
		return err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	if r.settings.ClientCA != "" {
		// A resumed session would outlast the removal of its authority.
		config.ClientAuth, config.SessionTicketsDisabled = tls.RequireAndVerifyClientCert, true
		if config.ClientCAs, err = userfile.ReadRoots(r.settings.ClientCA); err != nil {
			return err
		}
	}
	r.config = config
	return nil
}
