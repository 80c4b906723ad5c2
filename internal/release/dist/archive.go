package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"slices"
	"strings"
	"time"
)

type file struct {
	name       string
	data       []byte
	executable bool
}

func readFile(path, name string) (file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return file{}, err
	}
	data, err := os.ReadFile(path)
	return file{name, data, info.Mode()&0o100 != 0}, err
}

// packedAt is fixed, as are owners, modes and order, so that one commit always gives the same bytes.
var packedAt = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// pack returns a .tar.gz with the files in one folder.
func pack(folder string, files []file) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b file) int { return strings.Compare(a.name, b.name) }) {
		header := &tar.Header{Name: folder + "/" + f.name, Size: int64(len(f.data)), Mode: 0o644, ModTime: packedAt}
		if f.executable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return out.Bytes(), err
}
