package guard

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// attachments gathers what goes with an enrolment besides the TEE's evidence. It refuses what it can tell an
// audit would: it is better not to serve than to be found unapproved.
func (c *Config) attachments(env Environment, logger *slog.Logger) func(at time.Time, nonce entry.Hash) (collateral, gpus [][]byte, err error) {
	return func(at time.Time, nonce entry.Hash) (collateral, gpus [][]byte, err error) {
		if c.Collateral != "" {
			if collateral, err = c.currentCollateral(at, logger); err != nil {
				return nil, nil, err
			}
		}
		if c.gpuHelper == "" {
			return collateral, nil, nil
		}
		evidence, err := env.GPUEvidence(c.gpuHelper, nonce)
		if err == nil {
			err = checkGPUEvidence(evidence)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the GPU helper %q failed: %w", c.gpuHelper, err)
		}
		return collateral, [][]byte{evidence}, nil
	}
}
