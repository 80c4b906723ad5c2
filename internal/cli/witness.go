package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/witness"
)

func witnessCommand(out *output) *cobra.Command {
	var keyFile, logsFile, dir string
	var at listenFlags
	c := &cobra.Command{
		Use:   "witness --key FILE --logs TLOG-POLICY --dir DIR [--listen ADDRESS]",
		Short: "Cosign the checkpoints of logs that only grow",
		Args:  arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			key, err := keyfile.Load(keyFile)
			if err != nil {
				return err
			}
			logs, err := policy.LoadLog(logsFile)
			if err != nil {
				return err
			}
			logger := out.logger(slog.LevelInfo)
			w, err := witness.Open(witness.Config{Dir: dir, Signer: key.Cosigner, Logs: logs, Logger: logger})
			if err != nil {
				return err
			}
			defer w.Close()
			l, url, err := at.open(logger)
			if err != nil {
				return err
			}
			out.line("witness %s serving %q at %s", key.Name, logs.Origins(), url)
			out.object(fields{"url": url, "key": key.WitnessKey, "origins": logs.Origins()})
			return serveUntilStopped(c.Context(), l, w, logger)
		},
	}
	required(c, &keyFile, "key", "the witness's private key `file`")
	required(c, &logsFile, "logs", "a tlog-policy `file` whose log lines name the logs to serve")
	required(c, &dir, "dir", "the `folder` for the witness's state")
	at.add(c, "127.0.0.1:8090")
	return c
}
