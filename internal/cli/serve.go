package cli

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

func serveCommand(out *output) *cobra.Command {
	var configFile string
	c := &cobra.Command{
		Use:   "serve --config FILE",
		Short: "Run a log and its ingest service",
		Args:  arguments(0),
		RunE: func(c *cobra.Command, _ []string) (err error) {
			config, err := serve.LoadConfig(configFile)
			if err != nil {
				return err
			}
			server, err := serve.Open(c.Context(), config, out.logger(slog.LevelInfo))
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, failure(server.Close())) }()
			httpListener, err := listen(config.HTTP)
			if err != nil {
				return err
			}
			grpcListener, err := listen(config.GRPC)
			if err != nil {
				return errors.Join(err, httpListener.Close())
			}
			server.Start(httpListener, grpcListener)
			at := fields{"origin": config.Key.Name, "log": config.Access.Scheme() + httpListener.Addr().String(), "ingest": grpcListener.Addr().String()}
			if config.Access.Certificate != "" {
				at["ingest"] = yamlfile.TLSPrefix + grpcListener.Addr().String()
			}
			if config.Admin != "" {
				l, err := listen(config.Admin)
				if err != nil {
					return err
				}
				server.StartAdmin(l)
				at["admin"] = config.Access.Scheme() + l.Addr().String()
				out.line("admin at %s", at["admin"])
			}
			out.line("log %s serving tiles and proofs at %s, and ingest at %s", config.Key.Name, at["log"], at["ingest"])
			out.object(at)
			select {
			case err := <-server.Failed():
				return failure(err)
			case <-c.Context().Done():
				return nil
			}
		},
	}
	required(c, &configFile, "config", "the log's configuration `file`")
	return c
}
