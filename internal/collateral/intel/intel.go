// Package intel fetches the collateral of a TDX quote from Intel's Provisioning Certification Service (PCS),
// version 4, or from a cache with the same routes (PCCS).
package intel

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/evidence/tdx"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/collateral/web"
)

// DefaultURL is Intel's own service.
const DefaultURL = "https://api.trustedservices.intel.com"

const (
	sgxRoutes = "/sgx/certification/v4"
	tdxRoutes = "/tdx/certification/v4"
	// The PCS has no route for the root's revocation list. This is the address in Intel's root certificate,
	// fixed here so that no certificate decides where a request goes.
	intelRootCRL = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der"
)

// Fetch returns all the collateral for a quote, by file name, or an error. Unless baseURL is [DefaultURL], it
// contacts that host alone. It checks the form of what it gets, and leaves signatures and dates to [tdx.Verify].
// A nil client means [http.DefaultClient].
func Fetch(ctx context.Context, client *http.Client, baseURL string, document []byte) (map[string][]byte, error) {
	c, err := tdx.Parse(document)
	if err != nil {
		return nil, err
	}
	facts := map[string]string{}
	for _, f := range c.Facts {
		facts[f.Name] = f.Value
	}
	// Parse gives twelve hexadecimal digits and one of two words, so these are safe in addresses and file names.
	fmspc, ca := facts["FMSPC"], facts["PCK CA"]
	base, err := parseBase(baseURL)
	if err != nil {
		return nil, err
	}
	f := &fetcher{client: client, files: map[string][]byte{}}
	if err := f.signed(ctx, "intel-tcb-info-"+fmspc, base+tdxRoutes+"/tcb?fmspc="+fmspc, "tcbInfo", "TCB-Info-Issuer-Chain"); err != nil {
		return nil, fmt.Errorf("fetching the TCB info for FMSPC %s: %w", fmspc, err)
	}
	if err := f.signed(ctx, "intel-qe-identity", base+tdxRoutes+"/qe/identity", "enclaveIdentity", "SGX-Enclave-Identity-Issuer-Chain"); err != nil {
		return nil, fmt.Errorf("fetching the QE identity: %w", err)
	}
	if err := f.crl(ctx, "intel-pck-"+ca+"-crl", base+sgxRoutes+"/pckcrl?ca="+ca+"&encoding=der"); err != nil {
		return nil, fmt.Errorf("fetching the CRL of the PCK %s CA: %w", ca, err)
	}
	if err := f.crl(ctx, "intel-root-crl", rootCRLAddress(base)); err != nil {
		return nil, fmt.Errorf("fetching the CRL of the root CA: %w", err)
	}
	return f.files, nil
}

// parseBase also takes an address as Intel's configuration files have it, ending in the API's version.
func parseBase(baseURL string) (string, error) {
	base, err := web.Base(baseURL, "Intel", DefaultURL)
	return strings.TrimSuffix(strings.TrimSuffix(base, sgxRoutes), tdxRoutes), err
}

func rootCRLAddress(base string) string {
	if base == DefaultURL {
		return intelRootCRL
	}
	return base + sgxRoutes + "/rootcacrl"
}

type fetcher struct {
	client *http.Client
	files  map[string][]byte
}

// signed keeps a JSON document byte for byte, and beside it the issuer chain from a response header.
func (f *fetcher) signed(ctx context.Context, name, address, member, chainHeader string) error {
	body, header, err := f.get(ctx, address)
	if err != nil {
		return err
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil || members[member] == nil || members["signature"] == nil {
		return fmt.Errorf("the answer from %s is not JSON with %q and \"signature\"; check that the address is a PCS or PCCS", address, member)
	}
	chain, err := decodeChain(header.Get(chainHeader))
	if err != nil {
		return fmt.Errorf("the %s header from %s %w; check that no proxy drops or cuts it", chainHeader, address, err)
	}
	f.files[name+".json"], f.files[name+"-chain.pem"] = body, chain
	return nil
}

func decodeChain(header string) ([]byte, error) {
	if header == "" {
		return nil, errors.New("is missing")
	}
	// A plus sign is a digit of base64, except where a form encoder has put it for the space in these lines.
	text, err := url.PathUnescape(strings.ReplaceAll(header, "+CERTIFICATE-----", " CERTIFICATE-----"))
	if err != nil || len(text) > unwrap.MaxFileSize {
		return nil, errors.New("is not a URL-encoded chain")
	}
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("holds no certificate")
	}
	if _, err := x509.ParseCertificate(block.Bytes); err != nil {
		return nil, errors.New("holds a malformed certificate")
	}
	return []byte(text), nil
}

// crl keeps a revocation list as DER. Caches send hexadecimal or PEM, whatever was asked for.
func (f *fetcher) crl(ctx context.Context, name, address string) error {
	body, _, err := f.get(ctx, address)
	if err != nil {
		return err
	}
	values, _ := unwrap.File(body)
	for _, der := range values {
		if _, err := x509.ParseRevocationList(der); err == nil {
			f.files[name+".der"] = der
			return nil
		}
	}
	return fmt.Errorf("the answer from %s is not a revocation list; check that the address is a PCS or PCCS", address)
}

func (f *fetcher) get(ctx context.Context, address string) ([]byte, http.Header, error) {
	body, header, err := web.Get(ctx, f.client, address, func(attempt int) time.Duration { return time.Second << (attempt - 1) })
	if errors.Is(err, web.ErrUnknown) {
		err = fmt.Errorf("%w; check that it is a PCS or PCCS of version 4 that knows this platform", err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", address, err)
	}
	return body, header, nil
}
