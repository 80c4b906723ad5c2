package adopt

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// Publish returns, by name, files that trust exactly what p does, which was loaded from path. They have no comments,
// no folders, no ingest or witness addresses, and no URL that could hold a password or a token. The key may be nil.
func Publish(path string, p *policy.Policy, key ed25519.PrivateKey, now time.Time) (map[string][]byte, error) {
	text, err := userfile.ReadText(path, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	top, err := parseBare(text)
	if err != nil {
		return nil, errors.Join(changedError(path), err)
	}
	files := map[string][]byte{}
	for pair := range slices.Chunk(top.Content, 2) {
		if pair[0].Value != "log" {
			continue
		}
		if err := pair[1].Encode(publicLocation(p, files)); err != nil {
			return nil, err
		}
	}
	if files[policyFile], err = marshal(fmt.Sprintf("A monitor's policy, with the digest %v.", p.Digest()), top); err != nil {
		return nil, err
	}
	if adopted, err := load(files); err != nil || adopted.Digest() != p.Digest() {
		return nil, errors.Join(changedError(path), err)
	}
	if key != nil {
		files[signatureFile], err = sign(key, p, now)
	}
	return files, err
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
