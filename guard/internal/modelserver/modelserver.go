// Package modelserver runs a measured model: a server that the guard starts on files that cannot change after
// they were hashed. docs/models.md describes what a launcher gets and must do.
package modelserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/rollcall-log/rollcall/internal/manifest"
)

const (
	// MaxFiles leaves a server half of the usual 1,024 file descriptors.
	MaxFiles = 512

	startTimeout = 30 * time.Minute
	pollInterval = 20 * time.Millisecond
)

var errNotRunning = errors.New("the model's server is not running")

// Config says how to run a server.
type Config struct {
	// Launcher is the path of the program, and Name is what the server calls its model.
	Launcher, Name string
	// User is the user and group id of a confined server. If it is zero the server has the guard's own user and
	// PATH, and nothing keeps the two apart.
	User int
}

// A Server is the [http.RoundTripper] that leads to a model, whatever the host in the URL. Call Load, Start and
// Stop once each, in that order and from one goroutine. Stop may come at any step.
type Server struct {
	files     []sealedFile
	dir       string
	process   *process
	transport atomic.Pointer[socketTransport]
}

type sealedFile struct {
	name string
	*os.File
}

// Load checks the files at root against m, and keeps a copy of them in memory that nobody can change.
func (s *Server) Load(ctx context.Context, m *manifest.Manifest, root string) (err error) {
	s.files, err = sealFiles(ctx, m, root)
	return err
}

// Start runs the launcher and waits until its server answers.
func (s *Server) Start(ctx context.Context, c Config) (err error) {
	if s.dir, err = os.MkdirTemp("", "rollcall-model-"); err != nil {
		return fmt.Errorf("the image needs a temporary folder in memory: %w", err)
	}
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	place, err := layOut(s.dir, s.files, c.User)
	if err != nil {
		return err
	}
	if s.process, err = launch(c, place, s.files); err != nil {
		return err
	}
	transport := socketTransport(place.socket)
	if err := s.await(ctx, transport); err != nil {
		return fmt.Errorf("%s %w; its last output was %q", c.Launcher, err, s.process.output.end())
	}
	s.process.output.end()
	s.transport.Store(&transport)
	return nil
}

func (s *Server) await(ctx context.Context, transport http.RoundTripper) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !healthy(ctx, transport) {
		select {
		case <-s.process.done:
			return fmt.Errorf("ended before its server answered (%s)", s.process.state)
		case <-ctx.Done():
			return fmt.Errorf("has not answered GET /health with 200: %w", ctx.Err())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func healthy(ctx context.Context, transport http.RoundTripper) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/health", nil)
	if err != nil {
		return false
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// RoundTrip fails unless the server has started, so that no prompt can be in the output that Start reports.
func (s *Server) RoundTrip(request *http.Request) (*http.Response, error) {
	if transport := s.transport.Load(); transport != nil {
		return transport.RoundTrip(request)
	}
	if request.Body != nil {
		request.Body.Close()
	}
	return nil, errNotRunning
}

// Wait blocks until a started server ends, and says how it did. Any goroutine may call it.
func (s *Server) Wait() string {
	<-s.process.done
	return s.process.state
}

// Stop kills the server, which has nothing to save, and frees its files.
func (s *Server) Stop() {
	s.transport.Store(nil)
	if s.process != nil {
		s.process.kill()
		<-s.process.done
	}
	closeAll(s.files)
	os.RemoveAll(s.dir)
}

func closeAll(files []sealedFile) {
	for _, f := range files {
		f.Close()
	}
}
