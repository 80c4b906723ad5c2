package guard_test

import (
	"context"
	"os"
	"path/filepath"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// writeModel makes the folder NAME and its manifest NAME.json, and returns the model's digest.
func (f folder) writeModel(name, weights string) entry.Hash {
	dir := filepath.Join(string(f), name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		panic(err)
	}
	f.write(name+"/weights", weights)
	m := testkit.Must(manifest.Make(context.Background(), dir, manifest.Options{}))
	f.write(name+".json", string(testkit.Must(m.Marshal())))
	return m.Digest()
}
