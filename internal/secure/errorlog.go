package secure

import (
	"bytes"
	"context"
	"log"
	"log/slog"
)

// ErrorLog returns one for an HTTP server. Any port scan or TCP health check fails a handshake, so that is no warning.
func ErrorLog(logger *slog.Logger) *log.Logger { return log.New(serverErrors{logger}, "", 0) }

type serverErrors struct{ logger *slog.Logger }

func (s serverErrors) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		level = slog.LevelDebug
	}
	s.logger.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}
