package cli

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// loadCheckpoints calls a file that does not verify unreadable: it is no evidence against the log.
func loadCheckpoints(p *policy.Policy, files []string) ([]*policy.Checkpoint, error) {
	seen, err := loadEach(files, func(file string) (*policy.Checkpoint, error) { return loadCheckpoint(p, file) })
	if err != nil {
		return nil, &exit{exitUsage, err}
	}
	return seen, nil
}

func loadCheckpoint(p *policy.Policy, file string) (*policy.Checkpoint, error) {
	signed, err := userfile.Read(file, policy.MaxCheckpointSize)
	if err != nil {
		return nil, err
	}
	c, err := p.OpenSigned(signed)
	if err == nil {
		return c, nil
	}
	if cause := userfile.Resaved(signed); cause != "" {
		return nil, fmt.Errorf("%s is not as the log signed it: %s; save it byte for byte", file, cause)
	}
	return nil, fmt.Errorf("%s: %w; save it byte for byte, with its one final newline", file, err)
}

// quotedCheckpoints matches the line that a client writes when it is shown two histories.
var quotedCheckpoints = regexp.MustCompile(`keep both as evidence: ("(?:[^"\\]|\\.)*") and ("(?:[^"\\]|\\.)*")`)

func checkpointsIn(p *policy.Policy, file string) (seen []*policy.Checkpoint, err error) {
	saved, err := userfile.Read(file, verify.MaxBodySize)
	if err != nil {
		return nil, err
	}
	var notes []string
	text, _ := userfile.Text(saved)
	if proof := proofIn(saved); proof != nil {
		notes = []string{string(proof.Batch.Checkpoint)}
	} else if x, err := exhibit.Parse(saved); err == nil {
		notes = []string{x.Checkpoint}
	} else if match := quotedCheckpoints.FindStringSubmatch(string(text)); match != nil {
		for _, quoted := range match[1:] {
			note, _ := strconv.Unquote(quoted) // What is not a string is no checkpoint either.
			notes = append(notes, note)
		}
	} else {
		c, err := loadCheckpoint(p, file)
		return []*policy.Checkpoint{c}, err
	}
	for _, note := range notes {
		c, err := p.OpenSigned([]byte(note))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		seen = append(seen, c)
	}
	return seen, nil
}
