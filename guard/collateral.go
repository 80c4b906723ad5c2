package guard

import (
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/rollcall-log/rollcall/internal/collateral/folder"
)

// collateral is what a collateral folder holds.
type collateral struct {
	Files  [][]byte  `json:"files"`
	Expiry time.Time `json:"expiry"`
}

func readCollateral(dir string) (*collateral, error) {
	files, expiry, err := folder.Read(dir)
	if err != nil {
		return nil, fmt.Errorf("read the collateral: %w", err)
	} else if len(files) == 0 {
		return nil, fmt.Errorf(`%s holds no collateral; fill it with "rollcall collateral"`, dir)
	}
	return &collateral{files, expiry}, nil
}

// currentCollateral reads the folder anew, so that renewing it needs no restart.
func (c *Config) currentCollateral(at time.Time, logger *slog.Logger) (_ [][]byte, err error) {
	current, advice := c.bundled, `renew it with "rollcall collateral"`
	if current != nil {
		advice += " and restart the guard"
	} else if current, err = readCollateral(c.Collateral); err != nil {
		return nil, err
	}
	switch expiry := current.Expiry; {
	case expiry.IsZero() && c.TEE == "tdx":
		// Intel's lasts a month, and no ruling can lift the finding that an expired file causes.
		return nil, fmt.Errorf(`%s does not say when its collateral expires; fill it with "rollcall collateral"`, c.Collateral)
	case expiry.IsZero():
	case at.After(expiry):
		return nil, fmt.Errorf("the collateral in %s expires at %s; %s", c.Collateral, expiry.Format(time.RFC3339), advice)
	case at.Add(folder.Warning).After(expiry):
		logger.Warn("the collateral expires soon; "+advice, "expiry", expiry)
	}
	return current.Files, nil
}

// collateralExpiry returns, in Unix seconds, the expiry that the next enrolment would meet. It is infinite if there is
// none, and zero if that enrolment would be refused for want of one.
func (c *Config) collateralExpiry() float64 {
	var expiry time.Time
	var err error
	if c.bundled != nil {
		expiry = c.bundled.Expiry
	} else if c.Collateral != "" {
		expiry, err = folder.Expiry(c.Collateral)
	}
	switch {
	case err != nil, expiry.IsZero() && c.TEE == "tdx":
		return 0
	case expiry.IsZero():
		return math.Inf(1)
	}
	return float64(expiry.Unix())
}
