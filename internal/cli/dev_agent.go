package cli

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/local"
)

// devAgent reads the flags --catalogue and --tool. It returns nil without them.
func devAgent(file string, tools []string) (*local.Agent, error) {
	if file == "" {
		if len(tools) > 0 {
			return nil, errors.New("--tool needs --catalogue, which says what the tool may be asked")
		}
		return nil, nil
	}
	c, err := catalogue.Load(file)
	if err != nil {
		return nil, fmt.Errorf("--catalogue: %w", err)
	}
	a := &local.Agent{Catalogue: file, Tools: map[string]map[string]any{}}
	for _, text := range tools {
		name, where, _ := strings.Cut(text, "=")
		block, err := devTool(strings.TrimSpace(where))
		switch name = strings.TrimSpace(name); {
		case err != nil:
			return nil, fmt.Errorf("--tool %.64q: %w", name, err)
		case c.Tool(name) == nil:
			return nil, fmt.Errorf("--tool: %s has no tool %.64q", file, name)
		case a.Tools[name] != nil:
			return nil, fmt.Errorf("--tool names %q twice", name)
		}
		a.Tools[name] = block
	}
	return a, nil
}

func devTool(where string) (block map[string]any, err error) {
	kind, line, _ := strings.Cut(where, ":")
	words := strings.Fields(line)
	switch {
	case kind == "http" || kind == "https":
		return map[string]any{"url": where}, nil
	case (kind != "command" && kind != "stdio") || len(words) == 0:
		return nil, errors.New("write NAME=URL, NAME=command:PROGRAM or NAME=stdio:PROGRAM")
	case strings.ContainsAny(line, `"'`):
		return nil, errors.New("its words are split at spaces, and quotes have no meaning; put the command in a script")
	}
	if words[0], err = exec.LookPath(words[0]); err == nil {
		words[0], err = filepath.Abs(words[0])
	}
	return map[string]any{kind: words}, err
}
