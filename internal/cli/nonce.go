package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/monitor"
)

const shortestEpoch = 100 * time.Millisecond

func nonceCommand(out *output) *cobra.Command {
	var flags policyFlags
	var keyFile string
	var count uint64
	c := &cobra.Command{
		Use:   "nonce --policy FILE --key FILE [--every DURATION [--count N]]",
		Short: "Call the roll: publish a nonce that every guard must answer",
		Long: `Publishes a nonce, once or at an interval. An epoch falls due only when later nonces show that the policy's
grace has passed, so a verifier normally leaves this running with --every.`,
		Args: arguments(0),
	}
	flags.add(c)
	flags.addLog(c)
	flags.addIngest(c)
	required(c, &keyFile, "key", "the verifier's private key `file`")
	every := durationFlag(c, "every", 0, "publish at this interval until stopped, through outages of the log")
	c.Flags().Uint64Var(&count, "count", 0, "with --every, stop after this `number` of attempts")
	timeout := timeoutFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) error {
		switch repeats := c.Flags().Changed("every"); {
		case repeats && every.Duration < shortestEpoch:
			return errors.New("--every must be at least 100ms")
		case !repeats && count > 0:
			return errors.New("--count needs --every")
		case !repeats:
			count = 1
		}
		p, err := flags.load()
		if err != nil {
			return err
		}
		key, err := keyfile.Load(keyFile)
		if err != nil {
			return err
		}
		source, err := logSource(p)
		if err != nil {
			return err
		}
		ingest, hangUp, err := connect(p)
		if err != nil {
			return err
		}
		defer hangUp()

		var result struct {
			Published uint64 `json:"published"`
			Epoch     uint64 `json:"epoch"`
		}
		err = repeat(c.Context(), out, every.Duration, count, func() error {
			ctx, cancel := context.WithTimeout(c.Context(), timeout.Duration)
			defer cancel()
			epoch, at, err := monitor.PublishNonce(ctx, p, key.Private, source, ingest)
			if err == nil {
				result.Published, result.Epoch = result.Published+1, epoch
				out.line("epoch %d opened, with a checkpoint of %s", epoch, moment(at))
			}
			return err
		})
		if err == nil {
			out.object(result)
		}
		return err
	}
	return c
}

// repeat makes count attempts, or attempts until ctx ends if count is 0, and then returns the last one's error.
// It rides out what may pass, and stops at a mistake of the user's.
func repeat(ctx context.Context, out *output, interval time.Duration, count uint64, attempt func() error) error {
	for n := uint64(1); ; n++ {
		next := time.After(interval)
		err := attempt()
		switch {
		case n == count, errors.Is(err, monitor.ErrNotVerifier), n == 1 && isRefusal(err):
			return err
		case err != nil && ctx.Err() == nil:
			out.notice("%v; trying again", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-next:
		}
	}
}
