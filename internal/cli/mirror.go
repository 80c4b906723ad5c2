package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/mirror"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
)

const minMirrorInterval = 100 * time.Millisecond

// A mirroring is one run of the mirror command.
type mirroring struct {
	out                  *output
	policy               policyFlags
	dir, config          string
	follow, move, repair bool
	interval             *duration

	job mirror.Job
	// shared is the destination, unless that is dir.
	shared *mysqls3.Config
}

func mirrorCommand(out *output) *cobra.Command {
	m := &mirroring{out: out}
	c := &cobra.Command{
		Use:   "mirror [--policy FILE] [--log URL-or-DIR] (--to DIR | --config FILE) [--follow | --move] [--repair]",
		Short: "Make or update a verified copy of a log, to audit it or to serve it from there",
		Args:  arguments(0),
		RunE:  m.run,
	}
	c.Flags().StringVar(&m.policy.file, "policy", "", "your policy `file`; with --config, the default is its log policy")
	m.policy.addLog(c)
	c.Flags().StringVar(&m.dir, "to", "", "the `folder` of the copy")
	c.Flags().StringVar(&m.config, "config", "", "copy into the storage that this `file` of \"rollcall serve\" names")
	c.Flags().BoolVar(&m.follow, "follow", false, "keep catching up until stopped")
	m.interval = durationFlag(c, "interval", 10*time.Second, "the pause between the rounds of --follow")
	c.Flags().BoolVar(&m.move, "move", false, "make sure that the log in the source folder has stopped and published everything, and keep it from starting again")
	c.Flags().BoolVar(&m.repair, "repair", false, "compare every file of the copy with the source, and replace those that differ")
	return c
}

func (m *mirroring) run(c *cobra.Command, _ []string) (err error) {
	switch {
	case (m.dir == "") == (m.config == ""):
		return errors.New(`give either --to with a folder, or --config with the file that "rollcall serve" will use`)
	case strings.Contains(m.dir, "://"):
		return errors.New("--to takes a folder; to copy into MySQL and S3, give --config")
	case m.policy.file == "" && (m.config == "" || m.policy.log == ""):
		return errors.New("give --policy, or else --config and --log")
	case m.follow && m.move:
		return errors.New("--move is for a log that has stopped, so it cannot go with --follow")
	case c.Flags().Changed("interval") && (!m.follow || m.interval.Duration < minMirrorInterval):
		return fmt.Errorf("--interval goes with --follow, and is at least %v", minMirrorInterval)
	}
	ctx := c.Context()
	location, err := m.load()
	if err != nil {
		return err
	}
	var old *mirror.Stopped
	if m.move {
		if old, err = mirror.HoldStopped(ctx, location, m.job.Trust); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, old.Close()) }()
	}
	defer func() { err = errors.Join(err, m.release()) }()
	if m.follow {
		return m.keepUp(ctx)
	}
	if m.move {
		if m.job.To, err = m.open(ctx); err == nil {
			err = old.CheckDestination(ctx, m.job.To)
		}
		if err != nil {
			return m.explain(err)
		}
	}
	result, err := m.round(ctx)
	if err != nil {
		return m.explain(err)
	}
	if m.move {
		if err := old.Retire(ctx); err != nil {
			return fmt.Errorf("the copy is complete, but the old folder could not be marked as moved: %w", err)
		}
	}
	m.describe(result)
	if m.move {
		m.out.line("Nothing is left behind in %s, and the log will not start there again. Serve it from the copy.", location)
	}
	m.report(result)
	return nil
}

// load reads the files, and returns where the source is. The policy's own mirror is never read: it may be this copy.
func (m *mirroring) load() (location string, err error) {
	location, origin := m.policy.log, ""
	if m.policy.file != "" {
		p, err := m.policy.load()
		if err != nil {
			return "", err
		}
		if m.job.Trust, location, origin = p, p.URL, p.Origin; location == "" {
			return "", errNoLog
		}
	}
	if m.config != "" {
		config, err := serve.LoadConfig(m.config)
		switch {
		case err != nil:
			return "", err
		case config.Storage.Trillian != nil:
			return "", fmt.Errorf("%s names Trillian, and a log can be copied only into a folder or into MySQL and S3", m.config)
		case m.job.Trust == nil:
			m.job.Trust = config.Policy
		case origin != config.Key.Name:
			return "", fmt.Errorf("the policy is for the log %q, and %s for %q; name files of one log", origin, m.config, config.Key.Name)
		}
		m.dir, m.shared = filepath.Join(config.Dir, "log"), config.Storage.MySQLS3
	}
	m.job.Repair = m.repair
	m.job.From, err = log.NewSource(location)
	return location, err
}

func (m *mirroring) open(ctx context.Context) (mirror.Destination, error) {
	if m.shared == nil {
		return mirror.OpenFolder(m.dir)
	}
	to, err := mysqls3.OpenMirror(ctx, *m.shared)
	if err != nil {
		return nil, err
	}
	return to, nil
}

func (m *mirroring) release() error {
	to := m.job.To
	if m.job.To = nil; to == nil {
		return nil
	}
	return to.Close()
}

func (m *mirroring) round(ctx context.Context) (_ *mirror.Result, err error) {
	if m.job.To == nil {
		if m.job.To, err = m.open(ctx); err != nil {
			return nil, err
		}
	}
	defer m.out.eraseProgress()
	m.job.Progress = m.out.showProgress("copied")
	return m.job.Run(ctx)
}

// keepUp ends when it is stopped, at a fork, and at any error that waiting will not cure.
func (m *mirroring) keepUp(ctx context.Context) error {
	var last *mirror.Result
	for {
		result, err := m.round(ctx)
		_, fromSource := errors.AsType[mirror.SourceError](err)
		conflict, conflicting := errors.AsType[*mirror.Conflict](err)
		switch {
		case err == nil:
			if last == nil || result.Copied > 0 || m.out.lastNotice != "" {
				m.describe(result)
			}
			last, m.job.Repair, m.out.lastNotice = result, false, ""
		case conflicting && conflict.Fork:
			return m.explain(err)
		case ctx.Err() != nil:
		// A checkpoint that fails from the start means a wrong policy. Later it is more likely a bad reply.
		case conflicting || (fromSource && (last != nil || statusOf(m.explain(err)) == exitNotEstablished)):
			m.out.noticeOnce(err.Error() + "; trying again")
		case errors.Is(err, log.ErrUnreachable):
			m.out.noticeOnce(err.Error() + "; trying again")
			_ = m.release() // The destination is down, and its lock may have gone with it.
		default:
			return m.explain(err)
		}
		if !sleep.For(ctx, m.interval.Duration) {
			if last == nil {
				return m.explain(ctx.Err())
			}
			m.report(last)
			return nil
		}
	}
}

// explain gives an error its exit status, and its fields in JSON.
func (m *mirroring) explain(err error) error {
	_, fromSource := errors.AsType[mirror.SourceError](err)
	conflict, conflicting := errors.AsType[*mirror.Conflict](err)
	switch {
	case conflicting:
		code, status := "rollback", exitNotEstablished
		if conflict.Fork {
			code, status = "split-view", exitFailed
		}
		m.out.onError = fields{"conflict": code, "evidence": conflict.Evidence,
			"held": string(conflict.Held.Note), "offered": string(conflict.Offered.Note)}
		return &exit{status, err}
	case errors.Is(err, context.Canceled):
		return &exit{exitNotEstablished, errors.New("stopped before the copy was complete; run the same command to resume")}
	case fromSource && errors.Is(err, fs.ErrNotExist):
		return &exit{exitNotEstablished, err}
	}
	return err
}

func (m *mirroring) describe(r *mirror.Result) {
	where := m.dir
	if m.shared != nil {
		where = "MySQL and the bucket " + m.shared.S3.Name
	}
	c := r.Checkpoint
	m.out.line("The copy of %s in %s has %d entries, witnessed at %s, with root %s. New entries: %d. Files written: %d.",
		c.Origin, where, c.Size, moment(c.Time), c.Root, r.Copied, r.Files)
}

func (m *mirroring) report(r *mirror.Result) {
	c := r.Checkpoint
	m.out.object(fields{"origin": c.Origin, "head": c.Head, "time": c.Time.UTC(), "copied": r.Copied, "files": r.Files, "moved": m.move})
}
