package watch

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const policyFile = "policy.yaml"

// publicPolicy returns, by name, files that trust exactly what p does. They have no comments, no folders, no ingest
// or witness addresses, and no URL that could hold a password or a token.
func publicPolicy(path string, p *policy.Policy) (map[string][]byte, error) {
	text, err := userfile.ReadText(path, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil || len(doc.Content) == 0 {
		return nil, errors.Join(changedError(path), err)
	}
	files := map[string][]byte{}
	var where yaml.Node
	if err := where.Encode(publicLocation(p, files)); err != nil {
		return nil, err
	}
	top := doc.Content[0]
	for pair := range slices.Chunk(top.Content, 2) {
		if pair[0].Value == "log" {
			pair[1] = &where
		}
	}
	dropComments(top)
	public := bytes.NewBufferString(fmt.Sprintf("# A monitor's policy, with the digest %v.\n", p.Digest()))
	encoder := yaml.NewEncoder(public)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(top), encoder.Close()); err != nil {
		return nil, err
	}
	files[policyFile] = public.Bytes()
	return files, checkSameTrust(path, files, p)
}

func changedError(path string) error {
	return fmt.Errorf("%s cannot be published: a copy would not trust the same; if it has just changed, start again", path)
}

// publicLocation returns the policy's "log" section, and adds the files that it names.
func publicLocation(p *policy.Policy, files map[string][]byte) map[string]any {
	type ranged struct {
		File  string `yaml:"file"`
		From  uint64 `yaml:"from,omitempty"`
		Until uint64 `yaml:"until,omitempty"`
	}
	var logs []ranged
	for i, l := range p.Logs {
		name := "log.policy"
		if i > 0 {
			name = fmt.Sprintf("log-%d.policy", i+1)
		}
		files[name], logs = l.Value.Marshal(), append(logs, ranged{name, l.From, l.Until})
	}
	section := map[string]any{"policy": logs}
	for key, location := range map[string]string{"url": p.URL, "mirror": p.Mirror} {
		public := slices.DeleteFunc(log.FrontEnds(location), func(address string) bool {
			u, err := url.Parse(address)
			return err != nil || u.Scheme == "" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != ""
		})
		if slices.Sort(public); len(public) > 0 {
			section[key] = strings.Join(public, ",")
		}
	}
	return section
}

func dropComments(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	for _, child := range n.Content {
		dropComments(child)
	}
}

// checkSameTrust loads the files as a user would.
func checkSameTrust(path string, files map[string][]byte, p *policy.Policy) error {
	dir, err := os.MkdirTemp("", "rollcall-policy-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return err
		}
	}
	if adopted, err := policy.Load(filepath.Join(dir, policyFile)); err != nil || adopted.Digest() != p.Digest() {
		return errors.Join(changedError(path), err)
	}
	return nil
}
