package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/spool"
)

// resendAtOnce lets many batches share the wait for a checkpoint.
const resendAtOnce = 64

func resendCommand(out *output) *cobra.Command {
	var configFile, ingestAddress string
	c := &cobra.Command{
		Use:   "resend FOLDER --config FILE [--ingest ADDRESS]",
		Short: "Send the batches in a guard's spool to the log",
		Long: `Sends each batch in FOLDER to the log, and removes its file once it is verified under the configuration's log policy.
A file that is damaged or refused is named, and stays. It is safe to run this twice, or while guards use the folder.`,
		Args: arguments(1),
	}
	required(c, &configFile, "config", "the guard's configuration `file`")
	c.Flags().StringVar(&ingestAddress, "ingest", "", "the log's gRPC `address`, instead of the configuration's")
	timeout := timeoutFlag(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		config, err := guard.LoadConfig(configFile)
		if err != nil {
			return err
		}
		ingest, hangUp, err := connectAsGuard(config, ingestAddress)
		if err != nil {
			return err
		}
		defer hangUp()
		origin, err := config.Log().Origin()
		if err != nil {
			return err
		}
		paths, others, err := spool.Folder(args[0]).List()
		if err != nil {
			return fmt.Errorf(`%w; give the folder that the guard's "spool" names, which it makes for its first batch`, err)
		}
		r := &resending{out: out, origin: origin, Ignored: others, Pending: len(paths), publish: func(ctx context.Context, leaf []byte) error {
			ctx, cancel := context.WithTimeout(ctx, timeout.Duration)
			defer cancel()
			_, err := ingest.Publish(ctx, leaf, config.Log().Open)
			return err
		}}
		return r.report(r.sendAll(c.Context(), paths))
	}
	return c
}

// A resending is the state of the command, and its JSON.
type resending struct {
	Logged  int          `json:"logged"`
	Pending int          `json:"pending"`
	Ignored int          `json:"ignored"`
	Damaged []unsentFile `json:"damaged"`
	Refused []unsentFile `json:"refused"`

	out     *output
	origin  string
	publish func(context.Context, []byte) error
	mu      sync.Mutex
}

type unsentFile struct {
	File  string `json:"file"`
	Error string `json:"error"`
}

// sendAll stops at the first failure that is not a single file's.
func (r *resending) sendAll(ctx context.Context, paths []string) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var wg sync.WaitGroup
	slots := make(chan struct{}, resendAtOnce)
	for _, path := range paths {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		wg.Go(func() {
			if err := r.send(ctx, path); err != nil {
				giveUp(err)
			}
			<-slots
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

func (r *resending) send(ctx context.Context, path string) error {
	batch, unreadable := spool.Read(path, r.origin)
	var refused error
	if unreadable == nil {
		if refused = r.publish(ctx, batch.Leaf); refused != nil && !isRefusal(refused) && !errors.Is(refused, client.ErrFalseProof) {
			return refused
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Pending--
	switch {
	case errors.Is(unreadable, fs.ErrNotExist): // Its guard has verified it meanwhile.
	case unreadable != nil:
		r.out.notice("%v", unreadable)
		r.Damaged = append(r.Damaged, unsentFile{path, unreadable.Error()})
	case refused != nil:
		r.out.notice("%s: %v", path, refused)
		r.Refused = append(r.Refused, unsentFile{path, refused.Error()})
	default:
		r.Logged++
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.out.notice("a batch is in the log, but its file stays: %v", err)
		}
	}
	return nil
}

func (r *resending) report(stopped error) error {
	for _, files := range [][]unsentFile{r.Damaged, r.Refused} {
		slices.SortFunc(files, func(a, b unsentFile) int { return strings.Compare(a.File, b.File) })
	}
	r.out.line("batches: %d verified in the log, %d pending, %d refused, %d damaged", r.Logged, r.Pending, len(r.Refused), len(r.Damaged))
	if r.Ignored > 0 {
		r.out.line("other files, whose names do not end in .batch: %d", r.Ignored)
	}
	r.out.object(r)
	switch {
	case r.Pending > 0:
		return &exit{exitNotEstablished, fmt.Errorf("%w; run this again", stopped)}
	case len(r.Refused) > 0:
		return &exit{status: exitFailed}
	case len(r.Damaged) > 0:
		return &exit{status: exitUsage}
	}
	return nil
}
