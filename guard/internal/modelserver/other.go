//go:build !linux

package modelserver

import (
	"context"
	"errors"

	"github.com/rollcall-log/rollcall/internal/manifest"
)

var errNotLinux = errors.New(`only a guard on Linux can start a measured model; remove "server", and run the model yourself as "upstream"`)

func sealFiles(context.Context, *manifest.Manifest, string) ([]sealedFile, error) {
	return nil, errNotLinux
}

func launch(Config, place, []sealedFile) (*process, error) { return nil, errNotLinux }
