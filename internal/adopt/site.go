package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log"
)

type site struct {
	ctx    context.Context
	source log.Source
	// prefix leads to the policy's files.
	prefix string
}

func (s *site) read(name string, limit int) ([]byte, error) {
	data, err := s.source.ReadFile(s.ctx, s.prefix+name, limit)
	if errors.Is(err, log.ErrUnreachable) {
		return nil, unreachableError{err}
	}
	return data, err
}

type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }
func (e unreachableError) Error() string {
	return strings.Replace(e.error.Error(), log.ErrUnreachable.Error(), "the monitor is unreachable", 1)
}

// plainName keeps a served name from leading out of a folder.
var plainName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._-]{0,127}$`)

func (s *site) findPolicy() ([]byte, error) {
	for _, s.prefix = range []string{"", "policy/"} {
		if text, err := s.read(policyFile, yamlfile.MaxSize); !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
	}
	var status struct {
		Logs []struct {
			Name      string `json:"name"`
			Published bool   `json:"policy_published"`
		} `json:"logs"`
	}
	var names []string
	s.prefix = ""
	if data, err := s.read("status.json", maxStatusSize); err == nil && json.Unmarshal(data, &status) == nil {
		for _, l := range status.Logs {
			if l.Published && plainName.MatchString(l.Name) {
				names = append(names, "logs/"+l.Name)
			}
		}
	}
	switch len(names) {
	case 0:
		return nil, fmt.Errorf("no policy is published there; check the address with the monitor's operator: %w", fs.ErrNotExist)
	case 1:
		s.prefix = names[0] + "/policy/"
		return s.read(policyFile, yamlfile.MaxSize)
	}
	return nil, fmt.Errorf("the monitor publishes several policies; add one of these to its URL: /%s", strings.Join(names[:min(len(names), 20)], ", /"))
}
