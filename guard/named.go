package guard

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// namedFiles holds the further files that a configuration names, by the text that names them. In a bundle that
// text is only a key, and is never opened.
type namedFiles struct {
	contents map[string][]byte
	bundled  bool
	// paths are those that were opened.
	paths []string
}

func (f *namedFiles) read(v yamlfile.Value, limit int) ([]byte, error) {
	data, known := f.contents[v.Text()]
	switch {
	case v.Text() == "":
		return nil, errors.New("it is empty; name a file, or remove the key")
	case len(data) > limit:
		return nil, fmt.Errorf("its file is over the limit of %d bytes; check that it is the right one", limit)
	case known:
		return data, nil
	case f.bundled:
		return nil, errors.New(`the bundle lacks its file; serve it with the "rollcall relay" of the guard's release`)
	}
	data, err := userfile.Read(v.Path(), limit)
	if err == nil {
		f.contents[v.Text()], f.paths = data, append(f.paths, v.Path())
	}
	return data, err
}

// read returns the unchanged bytes of the file that v names, from disk or from the bundle. It returns nil if v is
// absent or the configuration has an error, which may be this file's.
func (c *Config) read(v yamlfile.Value, limit int) []byte {
	if !v.Present() || v.Err() != nil {
		return nil
	}
	data, err := c.named.read(v, limit)
	v.Check(err)
	return data
}

// readPrivate is read for a text file with a secret. Its errors leave out the path too, since people paste the
// secret in its place.
func (c *Config) readPrivate(v yamlfile.Value, limit int) []byte {
	if !v.Present() || v.Err() != nil {
		return nil
	}
	data, err := c.named.read(v, limit)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		v.Fail("must name a file that holds the secret, and it cannot be read: %w", failed.Err)
	} else if err == nil {
		data, err = userfile.Text(data)
	}
	v.Check(err)
	return data
}

// secret returns the credential in the file that v names, fit for an HTTP header, or "" where read returns nil.
func (c *Config) secret(v yamlfile.Value) string {
	secret, err := userfile.Secret(string(c.readPrivate(v, userfile.MaxSecretSize)))
	if v.Present() && err != nil {
		v.Fail("names %w", err)
	}
	return secret
}
