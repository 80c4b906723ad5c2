package guard

import (
	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// loadStreaming comes before loadSafeguards, whose rules must fit the hold-back.
func (c *Config) loadStreaming(doc yamlfile.Value) {
	mode := doc.Get("streaming")
	if c.proxy.Streaming = mode.OneOf(proxy.StreamHold, proxy.StreamSpans); c.proxy.Streaming != proxy.StreamSpans {
		refuseKeys(doc, `has no use while streams are held whole; add "streaming: spans", or remove it`, "hold_back", "span")
		return
	}
	if c.declaration.Strict {
		mode.Fail(`is spans, but a strict guard releases nothing before its record is logged; use "hold", or turn "strict" off`)
	}
	c.proxy.HoldBack = int(doc.Get("hold_back").Uint(128, 1, proxy.MaxSpan))
	c.proxy.Span = int(doc.Get("span").Uint(64, 1, proxy.MaxSpan))
}

func (c *Config) loadSafeguards(list yamlfile.Value) {
	c.safeguards = map[string]server{}
	c.proxy.Safeguards = safeguard.Load(list, func(v yamlfile.Value, s safeguard.Config) (r safeguard.Remote) {
		c.safeguards[s.Name], r = c.loadServer(v, s.Type == safeguard.Hook)
		return r
	})
	for i, v := range list.List() {
		s := c.proxy.Safeguards[i]
		component := entry.Component{Name: s.Name, Binding: entry.Measured}
		if asked, ok := c.safeguards[s.Name]; ok {
			if component.Binding = entry.Asserted; asked.model != nil {
				component.Binding, component.Digest = asked.model.component.Binding, asked.model.component.Digest
			}
		}
		if c.proxy.Streaming == proxy.StreamSpans {
			v.Check(s.CheckHoldBack(c.proxy.HoldBack))
		}
		c.declaration.Safeguards = append(c.declaration.Safeguards, component)
	}
	list.Check(c.proxy.Check())
}

// loadServer reads where a safeguard or a classifier asks, and what is declared about that.
func (c *Config) loadServer(v yamlfile.Value, isHook bool) (server, safeguard.Remote) {
	var s server
	r := safeguard.LoadRemote(v)
	if !isHook || v.Has("model") {
		s.model = c.loadNamedModel(v.Need("model"))
		r.Model = s.model.component.Name
	}
	if s.model != nil && s.model.component.Binding == entry.Measured {
		refuseKeys(v, "has no use, since the guard starts the model itself; remove it", "url", "via", "key_file")
		return s, r
	}
	s.url = safeguard.LoadURL(v.Need("url"), isHook, "via")
	s.via, s.key = address(v.Get("via"), socket.CheckDial), c.keyFile(v, "key_file")
	return s, r
}
