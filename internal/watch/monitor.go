// Package watch is the monitor that a verifier leaves running. For each log it publishes nonces, audits as the log
// grows, compares views with witnesses and other monitors, and raises incidents. docs/monitor.md describes it.
//
//	m, err := watch.Open(config)
//	defer m.Close()
//	go http.Serve(listener, m.Handler(dashboard))
//	err = m.Run(ctx)
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/hostcheck"
	"github.com/rollcall-log/rollcall/internal/sleep"
)

// A Monitor watches one or more logs. It is safe for concurrent use.
type Monitor struct {
	logs     []*Log
	hosts    hostcheck.Names
	hook     *alert.Webhook
	lock     *flock.Flock
	registry *prometheus.Registry
}

// Open locks the folder and loads each log's state. It uses no network.
func Open(c Config) (*Monitor, error) {
	if c.Now == nil {
		c.Now = time.Now
	}
	c.Logger, c.Logs = cmp.Or(c.Logger, slog.New(slog.DiscardHandler)), slices.Clone(c.Logs)
	for i := range c.Logs {
		if err := c.Logs[i].complete(c.Logs[:i]); err != nil {
			return nil, err
		}
	}
	if err := durable.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the monitor's folder: %w", err)
	}
	m := &Monitor{hosts: c.Hosts, lock: flock.New(filepath.Join(c.Dir, "lock"))}
	if locked, err := m.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another monitor is using %s; stop it, or give this one its own folder", c.Dir)
	}
	m.registry = newRegistry(m)
	if err := m.open(c); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Monitor) open(c Config) (err error) {
	if c.Webhook != "" {
		if c.SecretFile == "" {
			c.SecretFile = filepath.Join(c.Dir, "webhook.secret")
			if err := alert.CreateSecret(c.SecretFile); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
		if m.hook, err = alert.NewWebhook(c.Webhook, c.SecretFile); err != nil {
			return err
		}
		c.Logger.Info("alerts are signed with a secret, which the webhook's receiver needs", "file", c.SecretFile)
	}
	for _, config := range c.Logs {
		l := newLog(c, config)
		m.logs = append(m.logs, l)
		if err := l.open(); err != nil {
			return err
		}
	}
	return nil
}

// Logs returns the logs in the order of the configuration.
func (m *Monitor) Logs() []*Log { return slices.Clone(m.logs) }

// Run watches until ctx ends, and then returns nil. Nothing that a log does stops it. An error means that its own
// state cannot be kept.
func (m *Monitor) Run(ctx context.Context) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var wg sync.WaitGroup
	for _, l := range m.logs {
		tasks := []func(context.Context) error{l.runPolls, l.runViews, l.runAnchors, l.runNonces, l.runExhibits, l.runProbes}
		if m.hook != nil {
			tasks = append(tasks, func(ctx context.Context) error { return l.alerts.Deliver(ctx, m.hook) })
		}
		for _, task := range tasks {
			wg.Go(func() {
				if err := task(running); err != nil {
					stop(fmt.Errorf("%s: %w", l.config.Name, err))
				}
			})
		}
	}
	if wg.Wait(); ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// Close releases the folder. Call it once [Monitor.Run] has returned.
func (m *Monitor) Close() error {
	var errs []error
	for _, l := range m.logs {
		errs = append(errs, l.close())
	}
	return errors.Join(append(errs, m.lock.Unlock())...)
}

// repeat calls step, and waits as long as it says, until ctx ends or a step fails.
func repeat(ctx context.Context, step func() (pause time.Duration, err error)) error {
	for {
		pause, err := step()
		if err != nil || !sleep.For(ctx, pause) {
			return err
		}
	}
}
