package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/canned"
)

func cannedModelCommand(out *output) *cobra.Command {
	var at listenFlags
	c := &cobra.Command{
		Use:   "canned-model [--listen ADDRESS]",
		Short: "Serve a stand-in model, to try a guard without a real one",
		Long:  `Serves chat completions with a fixed reply. "Say: X" gets the reply X, and "Say backwards: X" gets X reversed.`,
		Args:  arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			logger := out.logger(slog.LevelInfo)
			l, url, err := at.open(logger)
			if err != nil {
				return err
			}
			out.line("canned model serving at %s", url)
			out.object(fields{"url": url})
			return serveUntilStopped(c.Context(), l, canned.Handler(), logger)
		},
	}
	at.add(c, "127.0.0.1:8050")
	return c
}
