package guard

import (
	"path/filepath"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/modelserver"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// A model is one that serves users, backs a safeguard or answers a monitoring plan. docs/models.md lists its keys.
type model struct {
	component entry.Component
	declared  declaredModel

	manifest *manifest.Manifest
	// files is where they are on the guard's machine. It is not declared.
	files string
	// launcher is a name in the helper folder, or an absolute path.
	launcher string
	confined bool
}

// declaredModel is what the declared configuration says of a model besides its component. It is zero for a model
// that has only a name.
type declaredModel struct {
	Listing entry.Hash `json:"listing,omitzero"`
	// Hashed says that the guard checks the files before it enrols.
	Hashed bool   `json:"hashed,omitzero"`
	Server string `json:"server,omitzero"`
}

// loadModel reads a model's block, whose otherKeys are left to the caller. It does not open the model's files, so
// that a configuration can be declared without them. It never returns nil.
func (c *Config) loadModel(v yamlfile.Value, otherKeys ...string) *model {
	v.Keys(slices.Concat([]string{"name", "files", "manifest", "server"}, otherKeys)...)
	m := &model{
		component: entry.Component{Name: name(v.Need("name")), Binding: entry.Asserted},
		confined:  c.confined(),
	}
	if v.Has("server") {
		m.component.Binding = entry.Measured
		m.launcher = loadHelper(v.Need("server"), "launcher", "./llama-cpp", m.confined)
		m.declared.Server = filepath.Base(m.launcher)
	}
	if v.Has("server") || v.Has("files") {
		files := v.Need("files")
		m.files, m.declared.Hashed = files.Path(), true
		if c.named.bundled && !filepath.IsAbs(files.Text()) {
			files.Fail("must be an absolute path inside the enclave, since a bundle does not carry a model's files")
		}
	}
	if !m.declared.Hashed && !v.Has("manifest") {
		return m
	}
	file := v.Get("manifest")
	if file.Text() == "" {
		file.Fail(`is missing or empty; name the model's model.sig, or a file that "rollcall manifest" made`)
	}
	var err error
	if m.manifest, err = manifest.Parse(c.read(file, manifest.MaxSize)); err != nil {
		file.Check(err)
		return m
	}
	if count := len(m.manifest.Files); m.launcher != "" && count > modelserver.MaxFiles {
		file.Fail("lists %d files, and a measured model may have %d; leave out those that its server does not need", count, modelserver.MaxFiles)
	}
	m.component.Digest, m.declared.Listing = m.manifest.Digest(), m.manifest.ListingDigest()
	return m
}
