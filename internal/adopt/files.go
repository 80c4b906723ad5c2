package adopt

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/policy"
)

// parseBare returns a policy's top mapping, without any comment.
func parseBare(text []byte) (*yaml.Node, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil || len(doc.Content) == 0 || doc.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not a policy")
	}
	dropComments(doc.Content[0])
	return doc.Content[0], nil
}

func dropComments(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	for _, child := range n.Content {
		dropComments(child)
	}
}

func marshal(comment string, top *yaml.Node) ([]byte, error) {
	text := bytes.NewBufferString("# " + comment + "\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(top), encoder.Close())
	return text.Bytes(), err
}

// load reads the files from a folder, as their user will.
func load(files map[string][]byte) (*policy.Policy, error) {
	dir, err := os.MkdirTemp("", "rollcall-policy-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return nil, err
		}
	}
	p, err := policy.Load(filepath.Join(dir, policyFile))
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), ""))
	}
	return p, nil
}
