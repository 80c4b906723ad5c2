// Package amd fetches the collateral of SEV-SNP reports from AMD's key distribution service (KDS).
package amd

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-sev-guest/kds"

	"github.com/rollcall-log/rollcall/internal/collateral/web"
)

// DefaultURL is AMD's service.
const DefaultURL = "https://kdsintf.amd.com"

// Fetch returns, by file name, the VCEK certificate that a document needs, its chain and the revocation list.
// A VLEK, or the VCEK of a masked chip, cannot be fetched, and must be in the document's certificate table.
//
// The files are checked to fit each other and the report, so that a faulty answer is never stored. Whether the
// root is AMD's is for verification to say.
func Fetch(ctx context.Context, client *http.Client, baseURL string, document []byte) (map[string][]byte, error) {
	base, err := web.Base(baseURL, "AMD", DefaultURL)
	if err != nil {
		return nil, err
	}
	r, err := readReport(document)
	if err != nil {
		return nil, err
	}
	s := service{client, base}
	files := make(map[string][]byte)
	var leaf *x509.Certificate
	var product string
	if r.chip == "" {
		if leaf, product, err = r.enclosedLeaf(); err != nil {
			return nil, err
		}
	} else {
		if leaf, product, err = s.vcek(ctx, r); err != nil {
			return nil, err
		}
		files[fmt.Sprintf("amd-%s-vcek-%.16s-%x.der", strings.ToLower(product), r.chip, r.tcb)] = leaf.Raw
	}

	folder := r.key + "/v1/" + product
	chain, root, err := s.chain(ctx, folder, leaf)
	if err != nil {
		return nil, fmt.Errorf("fetching AMD's certificate chain for %s: %w", product, err)
	}
	list, err := s.revocationList(ctx, folder, root)
	if err != nil {
		return nil, fmt.Errorf("fetching AMD's revocation list for %s: %w", product, err)
	}
	prefix := fmt.Sprintf("amd-%s-%s-", strings.ToLower(product), r.key)
	files[prefix+"chain.pem"], files[prefix+"crl.der"] = chain, list
	return files, nil
}

// vcek asks under each product that the report may be from, until it has the key that signed the report.
func (s service) vcek(ctx context.Context, r *report) (*x509.Certificate, string, error) {
	var reasons []string
	for _, product := range r.products {
		der, err := s.get(ctx, "vcek/v1/"+product+"/"+r.chip+"?"+r.levels(product).Encode())
		if errors.Is(err, web.ErrUnknown) {
			reasons = append(reasons, fmt.Sprintf("%s: %v", product, err))
			continue
		} else if err != nil {
			return nil, "", fmt.Errorf("fetching the VCEK certificate: %w", err)
		}
		leaf, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, "", errors.New("fetching the VCEK certificate: the answer is not a DER certificate; check the service's URL")
		}
		if r.signedBy(leaf) {
			return leaf, product, nil
		}
		reasons = append(reasons, product+": its key did not sign the report")
	}
	return nil, "", fmt.Errorf("found no VCEK for chip %.16s (%s); check the service's URL, and that the report is genuine and unchanged",
		r.chip, strings.Join(reasons, "; "))
}

func (s service) chain(ctx context.Context, folder string, leaf *x509.Certificate) (file []byte, root *x509.Certificate, err error) {
	if file, err = s.get(ctx, folder+"/cert_chain"); err != nil {
		return nil, nil, err
	}
	errFormat := errors.New("the answer is not two PEM certificates")
	intermediate, ark, err := kds.ParseProductCertChain(file)
	if err != nil {
		return nil, nil, errFormat
	}
	chain, err := x509.ParseCertificates(append(intermediate, ark...))
	if err != nil || len(chain) != 2 {
		return nil, nil, errFormat
	}
	if leaf.CheckSignatureFrom(chain[0]) != nil || chain[0].CheckSignatureFrom(chain[1]) != nil {
		return nil, nil, errors.New("it does not lead to the report's signing key")
	}
	return file, chain[1], nil
}

func (s service) revocationList(ctx context.Context, folder string, root *x509.Certificate) ([]byte, error) {
	der, err := s.get(ctx, folder+"/crl")
	if err != nil {
		return nil, err
	}
	list, err := x509.ParseRevocationList(der)
	if err != nil || list.CheckSignatureFrom(root) != nil {
		return nil, errors.New("the answer is not a DER list signed by the chain's root")
	}
	return list.Raw, nil
}
