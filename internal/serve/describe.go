package serve

import (
	"context"
	"net"
	"net/http"

	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// describe publishes what a new verifier needs, beside the checkpoint so that a copy of the folder has it too.
func (s *Server) describe(ingest net.Addr) {
	address := s.config.PublicIngest
	if _, port, err := net.SplitHostPort(ingest.String()); address == "" && err == nil {
		if address = ":" + port; s.credentials != nil {
			address = yamlfile.TLSPrefix + address
		}
	}
	file := about.Marshal(s.config.Policy, address)
	s.mux.Handle("GET /"+about.Path, description(file))
	if err := s.Log.Describe(context.Background(), file); err != nil {
		s.logger.Warn("the log's description was not saved in its storage", "error", err)
	}
}

type description []byte

func (d description) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Access-Control-Allow-Origin", "*")
	_, _ = w.Write(d) // The reader has gone.
}
