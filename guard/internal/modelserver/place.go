package modelserver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// firstFile is the descriptor after standard error.
	firstFile     = 3
	maxSocketPath = 107
)

// A place is what a server sees of its private folder. It owns only home, which holds the socket.
type place struct{ model, home, socket string }

func layOut(dir string, files []sealedFile, user int) (place, error) {
	p := place{model: filepath.Join(dir, "model"), home: filepath.Join(dir, "home"), socket: filepath.Join(dir, "home", "http.sock")}
	if len(p.socket) > maxSocketPath {
		return p, fmt.Errorf("%s is too long for a socket; set TMPDIR to a shorter path", p.socket)
	}
	for i, f := range files {
		link := filepath.Join(p.model, f.name)
		if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
			return p, err
		}
		if err := os.Symlink(fmt.Sprintf("/proc/self/fd/%d", firstFile+i), link); err != nil {
			return p, err
		}
	}
	if user == 0 {
		return p, os.Mkdir(p.home, 0o700)
	}
	// The links give nothing to a process that lacks the descriptors, so anyone may read them.
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() {
			return err
		}
		return os.Chmod(path, 0o755)
	})
	if err = errors.Join(err, os.Mkdir(p.home, 0o700)); err != nil {
		return p, err
	}
	if err := os.Chown(p.home, user, user); err != nil {
		return p, fmt.Errorf("the guard must run as root, to give the model's server a user of its own: %w", err)
	}
	return p, nil
}
