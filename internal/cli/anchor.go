package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/policy"
)

const rekorKeyUsage = "the PEM `file` with the public keys that you trust for Rekor"

type anchorFlags struct {
	policy                    policyFlags
	rekor, rekorKey, key, dir string
	every, timeout            *duration
}

func anchorCommand(out *output) *cobra.Command {
	var f anchorFlags
	c := &cobra.Command{
		Use:   "anchor --policy FILE --rekor URL --rekor-key FILE --key FILE --dir DIR [--every DURATION]",
		Short: "Record the log's witnessed checkpoint in Rekor",
		Long: `Records the log's newest witnessed checkpoint in Rekor, verifies Rekor's answer, and keeps both in a file that
anyone can check offline. It only reads the log, so an outage of Rekor stops nothing else.

Exit status: 0 the newest checkpoint is anchored; 1 the checkpoint or Rekor's answer does not verify;
2 wrong usage; 3 the log or Rekor gave no answer in time.`,
		Args: arguments(0),
	}
	f.policy.add(c)
	f.policy.addLog(c)
	required(c, &f.rekor, "rekor", "the `URL` of Rekor; there is no default")
	required(c, &f.rekorKey, "rekor-key", rekorKeyUsage)
	required(c, &f.key, "key", "the private key `file` that signs the entries in Rekor")
	required(c, &f.dir, "dir", "the `folder` for the anchors, which may be published")
	f.every = durationFlag(c, "every", 0, "go on anchoring at this interval until stopped")
	f.timeout = durationFlag(c, "timeout", 2*time.Minute, "without --every, how long to go on trying")
	c.RunE = func(c *cobra.Command, _ []string) (err error) {
		repeats := c.Flags().Changed("every")
		switch {
		case repeats && c.Flags().Changed("timeout"):
			return errors.New("--timeout does not go with --every, which tries until it is stopped")
		case repeats && f.every.Duration < time.Second:
			return errors.New("--every must be at least 1s; leave it out to anchor once")
		case f.timeout.Duration <= 0:
			return errors.New("--timeout must be above 0")
		}
		recorder, err := f.open(out)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, recorder.Close()) }()
		if repeats {
			return anchorUntilStopped(c.Context(), out, recorder, &f)
		}
		return anchorOnce(c.Context(), out, recorder, f.timeout.Duration)
	}
	c.AddCommand(anchorCheckCommand(out))
	return c
}

func (f *anchorFlags) open(out *output) (*anchor.Recorder, error) {
	p, err := f.policy.load()
	if err != nil {
		return nil, err
	}
	if _, err := logSource(p); err != nil {
		return nil, err
	}
	keys, err := anchor.LoadKeys(f.rekorKey)
	if err != nil {
		return nil, err
	}
	key, err := keyfile.Load(f.key)
	if err != nil {
		return nil, err
	}
	rekor, err := anchor.NewRekor(f.rekor, keys, key.Private)
	if err != nil {
		return nil, err
	}
	return anchor.Open(f.dir, p, rekor, func(ctx context.Context) ([]byte, error) {
		_, signed, err := readCheckpoint(ctx, out, p)
		return signed, err
	})
}

// anchored is what a verified anchor shows.
type anchored struct {
	Origin     string     `json:"origin"`
	Size       uint64     `json:"size"`
	Root       entry.Hash `json:"root"`
	Cosigners  []string   `json:"cosigners"`
	RekorIndex int64      `json:"rekor_index"`
	RekorTime  time.Time  `json:"rekor_time"`
}

func describeAnchor(a *anchor.Anchor, c *policy.Checkpoint) *anchored {
	return &anchored{c.Origin, c.Size, c.Root, c.Cosigners, a.Rekor.Index, a.Time()}
}

func (a *anchored) String() string {
	return fmt.Sprintf("%s at size %d is entry %d in Rekor, since %s", a.Origin, a.Size, a.RekorIndex, moment(a.RekorTime))
}

func anchorOnce(ctx context.Context, out *output, recorder *anchor.Recorder, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	written := []string{}
	err := recorder.Once(ctx, anchor.Progress{
		Stored: func(s *anchor.Stored) {
			written = append(written, s.Path)
			out.line("%s: %v", s.Path, describeAnchor(s.Anchor, s.Checkpoint))
		},
		Failed: func(err error) { out.noticeOnce(err.Error() + "; trying again") },
	})
	out.onError = fields{"written": written}
	switch {
	case anchor.IsOutage(err):
		return &exit{exitNotEstablished, fmt.Errorf("%w; run the command again to catch up", err)}
	case err != nil:
		return failure(err)
	}
	last := recorder.Last()
	newest := describeAnchor(last.Anchor, last.Checkpoint)
	if len(written) == 0 {
		out.line("The log has not grown. %s: %v", last.Path, newest)
	}
	out.object(fields{"written": written, "file": last.Path, "anchor": newest})
	return nil
}

func anchorUntilStopped(ctx context.Context, out *output, recorder *anchor.Recorder, f *anchorFlags) error {
	out.line("Anchoring every %v into %s. Stop with Ctrl-C.", f.every, f.dir)
	out.object(fields{"dir": f.dir, "every_seconds": f.every.Seconds()})
	logger := out.logger(slog.LevelInfo)
	return failure(recorder.Run(ctx, f.every.Duration, anchor.Progress{
		Stored: func(s *anchor.Stored) {
			logger.Info("anchored", "file", s.Path, "size", s.Checkpoint.Size, "rekor_index", s.Rekor.Index)
		},
		Failed: func(err error) { logger.Warn("not anchored; trying again", "error", err) },
	}))
}
