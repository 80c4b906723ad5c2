package watch

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/ingest/failover"
	"github.com/rollcall-log/rollcall/internal/adopt"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// A Log is the monitor's watch over one log. Its exported methods are safe for concurrent use.
type Log struct {
	config LogConfig
	policy *policy.Policy
	// hash is the origin's SHA-256 in hexadecimal, by which witnesses and monitors name a log.
	hash   string
	dir    string
	now    func() time.Time
	logger *slog.Logger
	alerts *alert.Ledger
	source *source
	conn   failover.FrontEnd
	submit func(ctx context.Context, leaf []byte) (*entry.Inclusion, error)
	// reach opens a witness, a peer or a folder of anchors.
	reach func(location string) (log.Source, error)
	// published has the policy's files by name, if users may adopt it.
	published map[string][]byte
	probes    []*probedTarget
	anchors   []*anchorFolder

	// The polling goroutine owns these, and replaces follower under following.
	following sync.RWMutex
	follower  *monitor.Follower
	health    health
	views     views
	absences  absences
	reporting reporting

	// The goroutine that publishes nonces owns missed, and the one that saves exhibits owns exhibits.
	missed   missed
	exhibits exhibits

	mu     sync.Mutex
	status Snapshot
	report *report
	// inbox has, by who showed them, the checkpoints that the next poll is to compare.
	inbox map[string][]*policy.Checkpoint
}

func newLog(c Config, config LogConfig) *Log {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(config.Policy.Origin)))
	return &Log{config: config, policy: config.Policy, hash: hash, dir: filepath.Join(c.Dir, hash[:16]),
		// Stored times have no monotonic reading, and a machine that slept has missed that time too.
		now:    func() time.Time { return c.Now().UTC() },
		logger: c.Logger.With("log", config.Name),
		reach:  log.NewSource,
		inbox:  map[string][]*policy.Checkpoint{},
		status: Snapshot{Version: 1, Name: config.Name, Origin: config.Policy.Origin, Condition: Starting,
			Message: "The monitor has not read the log yet.", Nonces: Nonces{Enabled: config.Key != nil}, PolicyPublished: config.Publish != ""},
	}
}

func (l *Log) open() (err error) {
	if l.source, err = newSource(l.policy); err != nil {
		return err
	}
	if l.config.Publish != "" {
		var key ed25519.PrivateKey
		if l.config.Key != nil {
			key = l.config.Key.Private
		}
		if l.published, err = adopt.Publish(l.config.Publish, l.policy, key, l.now()); err != nil {
			return err
		}
	}
	if l.config.Key != nil {
		if l.conn, err = dial.Policy(l.policy); err != nil {
			return err
		}
		l.submit = client.New(l.conn).Submit
	}
	if err := errors.Join(durable.MkdirAll(l.evidenceDir(), 0o700), durable.MkdirAll(filepath.Join(l.dir, "state"), 0o700)); err != nil {
		return err
	}
	if l.alerts, err = alert.Open(filepath.Join(l.dir, "state"), l.policy.Origin, l.now, l.logger); err != nil {
		return err
	}
	for name, into := range map[string]any{healthState: &l.health, viewsState: &l.views, absencesState: &l.absences, missedState: &l.missed} {
		if err := l.load(name, into); err != nil {
			return err
		}
	}
	l.listOthers()
	if err := l.openAnchors(); err != nil {
		return err
	}
	l.status.Checkpoint = l.openSaved(l.views.Newest)
	if err := l.openAudit(); err != nil {
		return err
	}
	return l.openProbes()
}

func (l *Log) load(name string, into any) error {
	if err := l.alerts.Load(name, into); err != nil {
		return fmt.Errorf("the monitor's state in %s: %w", l.dir, err)
	}
	return nil
}

// openAudit starts again if it must: the audit is only an index of the log.
func (l *Log) openAudit() error {
	switch err := l.follow(); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC):
		return err // The saved audit is sound, and may have taken hours.
	case errors.Is(err, audit.ErrOtherAudit):
		l.logger.Info("the policy or the rules have changed; auditing from the start")
	default:
		l.logger.Warn("the saved audit cannot be used; auditing from the start", "error", err)
	}
	return l.restartAudit()
}

func (l *Log) auditDir() string    { return filepath.Join(l.dir, "audit") }
func (l *Log) evidenceDir() string { return filepath.Join(l.dir, "evidence") }

func (l *Log) restartAudit() error {
	l.following.Lock()
	defer l.following.Unlock()
	if l.follower != nil {
		if err := l.follower.Close(); err != nil {
			return err
		}
	}
	// A kill must not leave half an index in place.
	old := l.auditDir() + ".old"
	if err := errors.Join(os.RemoveAll(old), os.Rename(l.auditDir(), old), os.RemoveAll(old)); err != nil {
		return err
	}
	return l.follow()
}

func (l *Log) follow() error {
	follower, err := monitor.Follow(l.policy, l.source, l.auditDir())
	if err == nil {
		follower.Compare(l.forkedCheckpoints())
		l.follower = follower
	}
	return err
}

func (l *Log) close() error {
	var errs []error
	if l.follower != nil {
		errs = append(errs, l.follower.Close())
	}
	if l.alerts != nil {
		errs = append(errs, l.alerts.Close())
	}
	if l.conn != nil {
		errs = append(errs, l.conn.Close())
	}
	return errors.Join(errs...)
}

// Name is the log's part of a URL.
func (l *Log) Name() string { return l.config.Name }

// Policy is what the log is held to.
func (l *Log) Policy() *policy.Policy { return l.policy }

// Config is how the log is watched, with the defaults filled in.
func (l *Log) Config() LogConfig { return l.config }

// Evidence holds the files that incidents name.
func (l *Log) Evidence() fs.FS { return os.DirFS(l.evidenceDir()) }

// Read lends the audit, as [monitor.Follower.Read] does. The monitor waits meanwhile, so be brief.
func (l *Log) Read(ctx context.Context, read func(monitor.Reading) error) error {
	l.following.RLock()
	defer l.following.RUnlock()
	return l.follower.Read(ctx, read)
}
