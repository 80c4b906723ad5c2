package guard

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	helperTimeout = 2 * time.Minute
	// These two are the most that a verifier reads.
	maxGPUEvidence = 1 << 20
	maxGPUs        = 32
)

// GPUHelpers returns an [Environment.GPUEvidence] that runs the named program in dir, which must be part of the
// measured image. The program gets the nonce in hexadecimal as its one argument, and prints the evidence.
func GPUHelpers(dir string) func(helper string, nonce entry.Hash) ([]byte, error) {
	return gpuHelpers(dir, helperTimeout)
}

func gpuHelpers(dir string, timeout time.Duration) func(helper string, nonce entry.Hash) ([]byte, error) {
	return func(helper string, nonce entry.Hash) ([]byte, error) {
		if !helperName.MatchString(helper) {
			return nil, fmt.Errorf("%q is not the name of a helper", helper)
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		stdout, stderr := &cappedBuffer{limit: maxGPUEvidence}, &cappedBuffer{limit: 1 << 10}
		cmd := exec.CommandContext(ctx, filepath.Join(dir, helper), nonce.String())
		cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}, stdout, stderr, time.Second
		switch err := cmd.Run(); {
		case err != nil && ctx.Err() != nil:
			return nil, fmt.Errorf("it did not end within %v; it said %q", timeout, stderr.data)
		case err != nil:
			return nil, fmt.Errorf("%w; it said %q", err, stderr.data)
		case stdout.overflowed:
			return nil, fmt.Errorf("it printed over the limit of %d bytes", maxGPUEvidence)
		}
		return stdout.data, nil
	}
}

type cappedBuffer struct {
	data       []byte
	limit      int
	overflowed bool
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	room := b.limit - len(b.data)
	b.data, b.overflowed = append(b.data, p[:min(len(p), room)]...), b.overflowed || len(p) > room
	return len(p), nil
}

// checkGPUEvidence takes a list of GPUs, or the output of "nvattest collect-evidence". It judges no GPU.
func checkGPUEvidence(text []byte) error {
	var output struct {
		GPUs []jsontext.Value `json:"evidences"`
		Code int              `json:"result_code"`
	}
	switch {
	case json.Unmarshal(text, &output.GPUs) != nil && json.Unmarshal(text, &output) != nil:
		return errors.New("it did not print a JSON list of evidence")
	case output.Code != 0:
		return fmt.Errorf("it reported the result code %d", output.Code)
	case len(output.GPUs) == 0 || len(output.GPUs) > maxGPUs:
		return fmt.Errorf("it listed %d GPUs, and must list 1 to %d", len(output.GPUs), maxGPUs)
	}
	return nil
}
