package cli

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestManifest(t *testing.T) {
	t.Chdir(t.TempDir())
	add := func(name, content string) {
		if err := os.CopyFS(".", fstest.MapFS{name: {Data: []byte(content)}}); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args string, status int, says ...string) {
		t.Helper()
		var said strings.Builder
		got := Run(t.Context(), strings.Fields("manifest "+args), &said, &said)
		for _, want := range says {
			if got != status || !strings.Contains(strings.Join(strings.Fields(said.String()), " "), want) {
				t.Errorf("%s: want %d and %q, got %d and %s", args, status, want, got, &said)
			}
		}
	}
	add("m/weights", "evaluated")
	digest := testkit.Must(manifest.Make(t.Context(), "m", manifest.Options{})).Digest().String()
	add("m/.cache/lock", "")

	run("m --ignore .cache/", 0, digest)
	for range 2 {
		run("m --ignore m/.cache -o m/list.json --json", 0, digest, `"files": 1`)
	}
	run("m --check m/list.json", 0, digest, "m matches")
	add("signed", fmt.Sprintf(`{"dsseEnvelope": {"payloadType": "application/vnd.in-toto+json", "payload": %q}}`,
		base64.StdEncoding.EncodeToString(testkit.Must(os.ReadFile("m/list.json")))))
	run("m --check signed", 0, digest, "signature was not checked")

	for _, kept := range []string{"signed", "m/weights", "m"} {
		run("m -o "+kept, exitUsage, "would be lost")
	}
	run("m -o absent/list.json", exitUsage, "a folder that exists")
	run("m --ignore *.md", exitUsage, "without wildcards")
	run("m --check signed -o other", exitUsage, "leave out -o")
	run("m --check=", exitUsage, "name the manifest's file")
	run("absent --check signed", exitUsage, "no such file")
	run("m --check m/weights", exitUsage, "not a usable model manifest")

	add("m/adapter", "")
	run("m --check signed --json", exitFailed, `"matches": false`, `"extra": [ "adapter" ]`, `"changed": []`)
}
