package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/sevsnp"
	"github.com/rollcall-log/rollcall/evidence/tdx"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/collateral/amd"
	"github.com/rollcall-log/rollcall/internal/collateral/folder"
	"github.com/rollcall-log/rollcall/internal/collateral/intel"
	"github.com/rollcall-log/rollcall/internal/evidencefile"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/policy"
)

type collateralFlags struct{ dir, amdURL, intelURL, policy string }

func collateralCommand(out *output) *cobra.Command {
	var f collateralFlags
	c := &cobra.Command{
		Use:   "collateral EVIDENCE... --dir DIR [--every DURATION]",
		Short: "Fetch the vendor's certificates and firmware status that a machine's evidence needs",
		Long: `Fetches from AMD or Intel what is needed to judge evidence from the same machines, checks it, and writes it to a
folder for the guard's "collateral". It warns when that has under a week left.`,
		Args: atLeastOneArgument,
	}
	required(c, &f.dir, "dir", "the `folder` to write")
	c.Flags().StringVar(&f.amdURL, "amd-url", amd.DefaultURL, "the `URL` of AMD's key distribution service, or of a cache")
	c.Flags().StringVar(&f.intelURL, "intel-url", intel.DefaultURL, "the `URL` of Intel's certification service, or of a PCCS")
	c.Flags().StringVar(&f.policy, "policy", "", "a policy `file` whose floors, lists and test roots replace the default's")
	every := durationFlag(c, "every", 0, "fetch again at this interval until stopped, through outages of the vendor")
	c.RunE = func(c *cobra.Command, paths []string) error {
		count := uint64(1)
		if c.Flags().Changed("every") {
			if count = 0; every.Duration < time.Second {
				return errors.New("--every must be at least 1s; once a day is plenty")
			}
		}
		if err := errors.Join(checkServiceURL("amd-url", f.amdURL), checkServiceURL("intel-url", f.intelURL)); err != nil {
			return err
		}
		p, err := optionalPolicy(c, f.policy)
		if err != nil {
			return err
		}
		documents, err := loadFetchable(paths)
		if err != nil {
			return err
		}
		var expiry time.Time
		err = repeat(c.Context(), out, every.Duration, count, func() error {
			err := f.renew(c.Context(), out, p, documents)
			expiry = warnOfExpiry(out, f.dir)
			return err
		})
		if err == nil {
			out.object(struct {
				Dir        string    `json:"dir"`
				ValidUntil time.Time `json:"valid_until,omitzero"`
			}{f.dir, expiry})
		}
		return err
	}
	return c
}

// checkServiceURL keeps a mistyped address from passing for an outage, which --every would ride out for ever.
func checkServiceURL(flag, address string) error {
	if _, err := weburl.ParseBare(address); err != nil {
		return fmt.Errorf("--%s must be an http or https URL: %w", flag, err)
	}
	return nil
}

func loadFetchable(paths []string) (all []evidencefile.Document, err error) {
	for _, path := range paths {
		documents, err := evidencefile.Load(path)
		if err != nil {
			return nil, err
		}
		if platform := documents[0].Platform; platform != sevsnp.Platform && platform != tdx.Platform {
			return nil, fmt.Errorf("%s is %s evidence, which needs no collateral; leave it out", path, platform)
		}
		all = append(all, documents...)
	}
	return all, nil
}

// renew leaves the folder as it is unless all that was fetched verifies.
func (f *collateralFlags) renew(ctx context.Context, out *output, p *policy.Policy, documents []evidencefile.Document) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	files := map[string][]byte{}
	for _, d := range documents {
		fetch, address := amd.Fetch, f.amdURL
		if d.Platform == tdx.Platform {
			fetch, address = intel.Fetch, f.intelURL
		}
		fetched, err := fetch(ctx, http.DefaultClient, address, d.Bytes)
		if err != nil {
			return &exit{exitNotEstablished, fmt.Errorf("nothing was written: %w", err)}
		}
		maps.Copy(files, fetched)
	}
	var expiries []time.Time
	kind := "collateral"
	for _, d := range documents {
		// A new certificate may be dated slightly ahead, and an enrolment has an hour for it too.
		now := time.Now()
		c, err := evidence.Verify(d.Platform, d.Bytes, claims.Options{Collateral: slices.Collect(maps.Values(files)),
			From: now, Until: now.Add(approval.Freshness), TestRoots: p.TestRoots})
		if err == nil && len(c.Problems) > 0 {
			err = errors.New(strings.Join(c.Problems, "; "))
		}
		if err != nil {
			return failure(fmt.Errorf("the evidence fails with the vendor's collateral, so none was written: %w", err))
		}
		for _, problem := range approval.Problems(p, c, math.MaxInt64, now) {
			out.notice("warning: a guard on this machine would not be approved: %s", problem)
		}
		if c.Simulated {
			kind = "SIMULATED collateral"
		}
		expiries = append(expiries, c.NotAfter)
	}
	expiry := slices.MinFunc(expiries, time.Time.Compare)
	if err := folder.Write(f.dir, files, expiry); err != nil {
		return err
	}
	out.line("%d files of %s are in %s, valid until %s.", len(files), kind, f.dir, moment(expiry))
	others, err := folder.Others(f.dir, files)
	if len(others) > 0 {
		out.notice("warning: guards also publish %q from %s, which were not renewed and may expire sooner; "+
			"name the evidence of every machine that uses the folder, or remove them", others, f.dir)
	}
	return err
}

// warnOfExpiry goes by what the folder holds, so it also speaks when renewing has failed.
func warnOfExpiry(out *output, dir string) time.Time {
	_, expiry, err := folder.Read(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		out.notice("warning: no guard can use the folder: %v", err)
	}
	if left := time.Until(expiry); !expiry.IsZero() && left < folder.Warning {
		verb := "expires"
		if left < 0 {
			verb = "expired"
		}
		out.notice("warning: the collateral in %s %s at %s, and no guard enrols with it after that", dir, verb, moment(expiry))
	}
	return expiry
}
