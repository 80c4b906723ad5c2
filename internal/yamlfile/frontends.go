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
