package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/collateral/folder"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const (
	// MaxBundleSize limits what [Bundle] makes and [OpenBundle] reads.
	MaxBundleSize = 8 << 20

	bundleFormat = "rollcall-bundle/1"
)

// A bundle's maker chooses no path inside the enclave: each file has a fixed place, or stays in memory.
type bundle struct {
	Format       string      `json:"format"`
	Config       []byte      `json:"config"`
	LogPolicy    []byte      `json:"log_policy"`
	EnrolmentKey []byte      `json:"enrolment_key"`
	Declaration  []byte      `json:"declaration"`
	Collateral   *collateral `json:"collateral,omitzero"`
	// Named is keyed by the configuration's own text.
	Named map[string][]byte `json:"named,omitempty"`
}

// Load reads a configuration file and the declaration that it names.
func Load(path string) (*Config, *Declared, error) {
	c, err := LoadConfig(path)
	if err != nil {
		return nil, nil, err
	}
	d, err := LoadDeclared(c.DeclarationFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf(`there is no declaration at %s; run "rollcall declare" first`, c.DeclarationFile)
	}
	return c, d, err
}

// Bundle packs a declared configuration and the files that it names, for a guard that has no disk. The result
// holds the enrolment key and every other secret among them.
func Bundle(path string) ([]byte, error) {
	c, d, err := Load(path)
	if err != nil {
		return nil, err
	}
	if err := c.Matches(d); err != nil {
		return nil, err
	}
	b := bundle{Format: bundleFormat, Named: c.named.contents}
	if b.Config, err = userfile.ReadText(path, yamlfile.MaxSize); err != nil {
		return nil, err
	}
	for _, f := range b.placedAt(c.files) {
		if *f.content, err = userfile.Read(f.path, MaxBundleSize); err != nil {
			return nil, err
		}
	}
	if c.Collateral != "" {
		if b.Collateral, err = readCollateral(c.Collateral); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(b)
	if len(data) > MaxBundleSize {
		return nil, fmt.Errorf("%s and its files make a bundle of %d bytes, over the limit of %d; keep only this kind of machine's collateral", path, len(data), MaxBundleSize)
	}
	return data, err
}

type placedFile struct {
	path    string
	content *[]byte
}

func (b *bundle) placedAt(f files) []placedFile {
	return []placedFile{{f.logPolicy, &b.LogPolicy}, {f.enrolmentKey, &b.EnrolmentKey}, {f.declaration, &b.Declaration}}
}

// OpenBundle is [Load] for what [Bundle] made. It opens no path that the configuration names. The files pass
// through a private temporary folder, which is gone when it returns.
func OpenBundle(data []byte) (*Config, *Declared, error) {
	if len(data) > MaxBundleSize {
		return nil, nil, fmt.Errorf("the bundle is over the limit of %d bytes", MaxBundleSize)
	}
	var b bundle
	// The library's errors may quote the key.
	if json.Unmarshal(data, &b, json.RejectUnknownMembers(true)) != nil || b.Format != bundleFormat {
		return nil, nil, fmt.Errorf(`the host sent no %s; serve it with the "rollcall relay" of the guard's release`, bundleFormat)
	}
	dir, err := os.MkdirTemp("", "rollcall-bundle-")
	if err != nil {
		return nil, nil, fmt.Errorf("the image needs a temporary folder in memory: %w", err)
	}
	defer os.RemoveAll(dir)
	given := files{filepath.Join(dir, "log_policy"), filepath.Join(dir, "enrolment_key"), filepath.Join(dir, "declaration")}
	for _, f := range b.placedAt(given) {
		if err := os.WriteFile(f.path, *f.content, 0o600); err != nil {
			return nil, nil, err
		}
	}
	if len(b.Config) > yamlfile.MaxSize {
		return nil, nil, fmt.Errorf("the bundle's configuration is over the limit of %d bytes", yamlfile.MaxSize)
	}
	c, err := parseConfig("the bundle's configuration", b.Config, &given, namedFiles{contents: b.Named, bundled: true})
	if err != nil {
		return nil, nil, err
	}
	if (c.Collateral != "") != (b.Collateral != nil) {
		return nil, nil, errors.New("the bundle must hold collateral exactly if its configuration names some")
	}
	if b.Collateral != nil {
		if c.bundled, err = b.Collateral.through(filepath.Join(dir, "collateral")); err != nil {
			return nil, nil, err
		}
	}
	d, err := LoadDeclared(c.DeclarationFile)
	return c, d, err
}

// through writes the collateral to a folder and reads it back, so that all of a folder's checks apply.
func (c *collateral) through(dir string) (*collateral, error) {
	if len(c.Files) > entry.MaxBlobs {
		return nil, fmt.Errorf("the bundle has %d files of collateral, more than an enrolment can name", len(c.Files))
	}
	named := map[string][]byte{}
	for i, content := range c.Files {
		named[fmt.Sprintf("%03d.der", i)] = content
	}
	if err := folder.Write(dir, named, c.Expiry); err != nil {
		return nil, err
	}
	return readCollateral(dir)
}
