//go:build services

package modelserver

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/tinymodel"
)

func TestServiceLlamaRunsFromSealedFiles(t *testing.T) {
	for _, layout := range []string{"file", "folder"} {
		t.Run(layout, func(t *testing.T) {
			root := t.TempDir()
			weights := filepath.Join(root, "tiny.gguf")
			must(t, os.WriteFile(weights, tinymodel.GGUF(), 0o600))
			if layout == "file" {
				root = weights
			}
			s := new(Server)
			defer s.Stop()
			must(t, s.Load(t.Context(), testkit.Must(manifest.Make(t.Context(), root, manifest.Options{})), root))
			// A server that read the disk would now find no model.
			must(t, os.WriteFile(weights, []byte("swapped"), 0o600))
			must(t, s.Start(t.Context(), Config{Launcher: testkit.Must(filepath.Abs("../../../deploy/servers/llama-cpp")), Name: "tiny"}))

			const messages = `"max_tokens":8,"messages":[{"role":"user","content":"Hello"}]`
			for path, fields := range map[string]string{
				"/v1/chat/completions": messages,
				"/v1/messages":         messages,
				"/v1/responses":        `"max_output_tokens":8,"input":"Hello"`,
			} {
				for _, stream := range []bool{false, true} {
					reply := post(t, s, path, fmt.Sprintf(`{"model":"tiny","stream":%v,%s}`, stream, fields))
					said := func(word string) bool { return strings.Contains(reply, " "+word) }
					if !slices.ContainsFunc(tinymodel.Words, said) || !strings.Contains(reply, `"model":"tiny"`) || strings.Contains(reply, "data: ") != stream {
						t.Errorf("%s, stream %v: %s", path, stream, reply)
					}
				}
			}
		})
	}
}

func post(t *testing.T, s *Server, path, body string) string {
	response, err := (&http.Client{Transport: s}).Post("http://model"+path, "application/json", strings.NewReader(body))
	must(t, err)
	defer response.Body.Close()
	return string(testkit.Must(io.ReadAll(response.Body)))
}
