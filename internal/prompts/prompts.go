// Package prompts reads files of ordinary prompts, for the demo and for probes.
package prompts

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	maxTrafficSize  = 16 << 20
	maxTrafficTurns = 10_000
	maxTurnSize     = 64 << 10
)

// Traffic is a list of conversations, each a list of the user's turns.
type Traffic [][]string

// Load reads one conversation from each line that is not blank. If the first is a JSON object, or the
// file's name ends in .jsonl, each is an object with "turns", as in MT-Bench's question file. Otherwise each
// is one prompt.
func Load(path string) (Traffic, error) {
	text, err := userfile.ReadText(path, maxTrafficSize)
	if err != nil {
		return nil, err
	}
	traffic, err := parseTraffic(text, slices.Contains([]string{".jsonl", ".json"}, strings.ToLower(filepath.Ext(path))))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return traffic, nil
}

func parseTraffic(text []byte, isJSON bool) (traffic Traffic, err error) {
	turns := 0
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if traffic == nil && (bytes.HasPrefix(line, []byte(`{"`)) || string(line) == "{") {
			isJSON = true
		}
		var question struct {
			Turns []string `json:"turns"`
		}
		if !isJSON {
			question.Turns = []string{string(line)}
		} else if json.Unmarshal(line, &question) != nil || len(question.Turns) == 0 {
			return nil, fmt.Errorf(`line %d is not a JSON object with a list of "turns"; give one such object a line, or one plain prompt a line in a .txt file`, i+1)
		}
		for _, turn := range question.Turns {
			if turns++; turns > maxTrafficTurns || len(turn) > maxTurnSize {
				return nil, fmt.Errorf("line %d passes the limit of %d prompts of %d bytes each; shorten the file", i+1, maxTrafficTurns, maxTurnSize)
			}
		}
		traffic = append(traffic, question.Turns)
	}
	if traffic == nil {
		return nil, errors.New("it has no prompt; write one on each line")
	}
	return traffic, nil
}
