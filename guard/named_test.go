package guard

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// naming returns a value that names a file with the content, and a configuration that has read nothing yet.
func naming(t *testing.T, name, content string) (*Config, yamlfile.Value) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "saved"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	doc := testkit.Must(yamlfile.Parse(filepath.Join(dir, "guard.yaml"), fmt.Appendf(nil, "version: 1\nfile: %s\n", name), "file"))
	return &Config{named: namedFiles{contents: map[string][]byte{}}}, doc.Get("file")
}

func TestSecretsAsPeopleSaveThem(t *testing.T) {
	for _, content := range []string{"sk-9", "sk-9\n", "sk-9\r\n\r\n", "\ufeff sk-9\t\r", "\xff\xfes\x00k\x00-\x009\x00\r\x00\n\x00"} {
		if c, v := naming(t, "saved", content); c.secret(v) != "sk-9" || v.Err() != nil {
			t.Errorf("%q: %v", content, v.Err())
		}
	}
	if c, v := naming(t, "", "sk-9"); c.secret(v) != "" || c.read(v, 9) != nil || v.Err() != nil {
		t.Errorf("an absent key: %v", v.Err())
	}
	for _, bad := range []struct{ name, content, says string }{
		{"saved", "\r\n", "empty file"},
		{"saved", "sk-9\r\nX-Other: 1", "several lines"},
		{"saved", "Bearer sk-9", `without "Bearer"`},
		{"saved", `"sk-9"`, "a quote"},
		{"saved", "sk-9\u200b", "not printable ASCII"},
		{"saved", "sk-9\xff", "save the file as UTF-8"},
		{"saved", strings.Repeat("sk-9", userfile.MaxSecretSize), "over the limit"},
		{"sk-9", "", "must name a file"},
		{`""`, "", "name a file"},
	} {
		c, v := naming(t, bad.name, bad.content)
		if got, err := c.secret(v), fmt.Sprint(v.Err()); got != "" || !strings.Contains(err, bad.says) || strings.Contains(err, "sk-9") {
			t.Errorf("want %q, got %q and %s", bad.says, got, err)
		}
	}
}

func TestNamedFilesInABundle(t *testing.T) {
	const content = "\ufeffsigned\r\n"
	c, v := naming(t, "saved", content)
	if got := c.read(v, len(content)); string(got) != content {
		t.Fatalf("got %q, %v", got, v.Err())
	}
	bundled := &Config{named: namedFiles{contents: c.named.contents, bundled: true}}
	if _, v := naming(t, "saved", "another"); string(bundled.read(v, len(content))) != content {
		t.Errorf("it did not read the bundle: %v", v.Err())
	}
	if bundled.read(v, len(content)-1) != nil || !strings.Contains(fmt.Sprint(v.Err()), "over the limit") {
		t.Errorf("over the limit: %v", v.Err())
	}
	// The file is on disk and would do.
	if _, v := naming(t, "./saved", content); bundled.read(v, 99) != nil || !strings.Contains(fmt.Sprint(v.Err()), "the bundle lacks") {
		t.Errorf("not in the bundle: %v", v.Err())
	}
}
