package guard

import (
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const maxAliases = 256

var upstreamKeys = []string{"upstream", "upstream_via", "upstream_key_file", "upstream_key_header"}

// loadModels reads the models that serve users, and the upstream of those that are asserted.
func (c *Config) loadModels(doc yamlfile.Value) {
	aliases := map[string]string{}
	taken := map[string]bool{}
	take := func(v yamlfile.Value, name string) {
		if taken[name] {
			v.Fail("repeats the name %q; each name must lead to one model", name)
		}
		taken[name] = true
	}
	list := doc.Need("model")
	for _, v := range list.List() {
		m := c.loadNamedModel(v, "aliases")
		take(v, m.component.Name)
		if v.IsMap() {
			for _, alias := range v.Get("aliases").List() {
				take(alias, name(alias))
				aliases[alias.Text()] = m.component.Name
			}
		}
		c.models = append(c.models, m)
		c.declaration.Models = append(c.declaration.Models, m.component)
	}
	switch {
	case len(c.models) == 0:
		list.Fail("lists nothing; name the model that the guard serves")
	case len(aliases) > maxAliases:
		list.Fail("has %d aliases, over the limit of %d; use %q to accept every name", len(aliases), maxAliases, proxy.AnyModel)
	}
	c.proxy.Aliases = maps.Clone(aliases)

	if !slices.ContainsFunc(c.models, func(m *model) bool { return m.component.Binding == entry.Asserted }) {
		refuseKeys(doc, "has no use, since the guard starts every model itself; remove it", upstreamKeys...)
		return
	}
	via := address(doc.Get("upstream_via"), socket.CheckDial)
	c.upstream = server{url: safeguard.LoadURL(doc.Need("upstream"), false, "upstream_via"), via: via, key: c.keyFile(doc, "upstream_key_file")}
	if doc.Has("upstream_key_header") {
		doc.Need("upstream_key_file")
		c.upstreamKeyHeader = doc.Need("upstream_key_header").OneOf("Authorization", "X-Api-Key", "Api-Key")
	}
}

// loadNamedModel is loadModel for a block that may be no more than a name.
func (c *Config) loadNamedModel(v yamlfile.Value, otherKeys ...string) *model {
	if v.IsMap() {
		return c.loadModel(v, otherKeys...)
	}
	return &model{component: entry.Component{Name: name(v), Binding: entry.Asserted}}
}
