package serve

import (
	"net"
	"net/http"
	"path/filepath"

	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/durable"
)

// describe publishes what a new verifier needs, beside the checkpoint so that a copy of the folder has it too.
func (s *Server) describe(ingest net.Addr) {
	address := s.config.PublicIngest
	if _, port, err := net.SplitHostPort(ingest.String()); address == "" && err == nil {
		address = ":" + port
	}
	file := about.Marshal(s.config.Policy, address)
	s.mux.HandleFunc("GET /"+about.Path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(file) // The reader has gone.
	})
	if err := durable.WriteFile(filepath.Join(s.config.Dir, "log", about.Path), file, 0o644); err != nil {
		s.logger.Warn("the log's description was not saved in its folder", "error", err)
	}
}
