package modelserver

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/manifest"
)

const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL

// sealFiles returns the files that it made even if it fails, for the caller to close.
func sealFiles(ctx context.Context, m *manifest.Manifest, root string) (files []sealedFile, err error) {
	err = m.Check(ctx, root, func(name string, size int64) (io.Writer, error) {
		// Running out would not fail a write: the kernel would kill some process.
		if free, known := availableMemory(); known && size > free {
			return nil, fmt.Errorf("%q needs %d MiB of memory for its sealed copy, and %d MiB are left; give the guard more",
				filepath.Join(root, name), size>>20, free>>20)
		}
		fd, err := unix.MemfdCreate("model", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		if err != nil {
			return nil, fmt.Errorf("make a file in memory: %w", err)
		}
		f := os.NewFile(uintptr(fd), name)
		files = append(files, sealedFile{name, f})
		return f, nil
	})
	if err != nil {
		return files, err
	}
	for _, f := range files {
		if _, err := unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, seals); err != nil {
			return files, fmt.Errorf("seal the copy of %q: %w", f.name, err)
		}
	}
	return files, nil
}

func availableMemory() (bytes int64, known bool) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(text), "MemAvailable:")
	_, err = fmt.Sscan(rest, &bytes)
	return bytes << 10, err == nil
}
