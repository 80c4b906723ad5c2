package yamlfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxFrontEnds is how many addresses of one log may be given.
const MaxFrontEnds = 16

// FrontEnds passes each address in a list through read, and joins the results with commas, as a flag would have
// them. Commas separate addresses here too.
func (v Value) FrontEnds(read func(Value) string) string {
	var addresses []string
	for _, item := range v.List() {
		for address := range strings.SplitSeq(item.Text(), ",") {
			item.node = &yaml.Node{Kind: yaml.ScalarNode, Value: strings.TrimSpace(address)}
			addresses = append(addresses, read(item))
		}
	}
	if len(addresses) > MaxFrontEnds {
		v.Fail("lists %d addresses, over the limit of %d", len(addresses), MaxFrontEnds)
	}
	return strings.Join(addresses, ",")
}

// TLSPrefix starts the address of an ingest service that speaks TLS.
const TLSPrefix = "tls://"

// CutTLS returns an address without [TLSPrefix], and whether it had that.
func CutTLS(address string) (rest string, secure bool) {
	if n := len(TLSPrefix); len(address) >= n && strings.EqualFold(address[:n], TLSPrefix) {
		return address[n:], true
	}
	return address, false
}

// Ingest is [Value.FrontEnds] for addresses that may start with [TLSPrefix]. read sees the rest of each.
// If settings is present, each must start so.
func (v Value) Ingest(settings Value, read func(Value) string) string {
	return v.FrontEnds(func(item Value) string {
		rest, secure := CutTLS(item.Text())
		switch {
		case strings.Contains(rest, "://"):
			item.Fail("is %q; write HOST:PORT, or %sHOST:PORT for TLS", item.Text(), TLSPrefix)
		case secure:
			item.node.Value = rest
			return TLSPrefix + read(item)
		case settings.Present():
			item.Fail(`would not use "ingest_tls"; write %s%s, or remove that key`, TLSPrefix, rest)
		}
		return read(item)
	})
}
