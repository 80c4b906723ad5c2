package sevsnp

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
)

// maxItems bounds the signatures that a supplier can make us check.
const maxItems = 2048

// collateral is untrusted. It is sorted by content, so that the order of the files changes nothing.
type collateral struct {
	certificates []*x509.Certificate
	lists        []*x509.RevocationList
}

// readCollateral skips whatever is neither a certificate nor a revocation list: it may be another vendor's.
func readCollateral(files, table [][]byte) (*collateral, error) {
	if err := unwrap.CheckLimits(files); err != nil {
		return nil, err
	}
	items := make(map[string]bool)
	for _, file := range slices.Concat(files, table) {
		values, _ := unwrap.File(file)
		for _, der := range values {
			items[string(der)] = true
		}
		if len(items) > maxItems {
			return nil, fmt.Errorf("the collateral is over the limit of %d certificates and revocation lists", maxItems)
		}
	}
	c := new(collateral)
	for _, der := range slices.Sorted(maps.Keys(items)) {
		if certificate, err := x509.ParseCertificate([]byte(der)); err == nil {
			c.certificates = append(c.certificates, certificate)
		} else if list, err := x509.ParseRevocationList([]byte(der)); err == nil {
			c.lists = append(c.lists, list)
		}
	}
	return c, nil
}
