package guard

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

var (
	serverKeys = []string{"url", "via", "key_file", "model", "timeout", "max_input_bytes"}
	// safeguardKeys has those that belong to a type.
	safeguardKeys = map[string][]string{
		safeguard.Rules:      {"deny"},
		safeguard.LlamaGuard: append([]string{"categories"}, serverKeys...),
		safeguard.Moderation: append([]string{"thresholds"}, serverKeys...),
		safeguard.Hook:       serverKeys,
	}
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
	for _, v := range list.List() {
		s := safeguard.Config{
			Name:   name(v.Need("name")),
			Type:   v.Need("type").OneOf(safeguard.Rules, safeguard.LlamaGuard, safeguard.Moderation, safeguard.Hook),
			Action: v.Get("action").OneOf(safeguard.Block, safeguard.Flag),
			On:     subset(v, "on", safeguard.OnPrompt, safeguard.OnReply),
		}
		v.Keys(slices.Concat([]string{"name", "type", "action", "on"}, safeguardKeys[s.Type])...)
		if slices.ContainsFunc(c.proxy.Safeguards, func(o safeguard.Config) bool { return o.Name == s.Name }) {
			v.Get("name").Fail("repeats the safeguard %q; give each its own name", s.Name)
		}
		component := entry.Component{Name: s.Name, Binding: entry.Measured}
		if s.Type == safeguard.Rules {
			for _, rule := range v.Need("deny").List() {
				s.Deny = append(s.Deny, denyRule(rule))
			}
		} else {
			var asked server
			asked, s.Remote = c.loadServer(v, s.Type == safeguard.Hook)
			if component.Binding = entry.Asserted; asked.model != nil {
				component.Binding, component.Digest = asked.model.component.Binding, asked.model.component.Digest
			}
			c.safeguards[s.Name] = asked
			loadCategories(v, &s)
		}
		_, err := safeguard.New(s, safeguard.Endpoint{})
		if v.Check(err); c.proxy.Streaming == proxy.StreamSpans {
			v.Check(s.CheckHoldBack(c.proxy.HoldBack))
		}
		c.proxy.Safeguards = append(c.proxy.Safeguards, s)
		c.declaration.Safeguards = append(c.declaration.Safeguards, component)
	}
	list.Check(c.proxy.Check())
}

func loadCategories(v yamlfile.Value, s *safeguard.Config) {
	for _, list := range v.Get("categories").List() {
		for code := range strings.FieldsFuncSeq(list.Text(), isSeparator) {
			s.Categories = append(s.Categories, strings.ToUpper(code))
		}
	}
	thresholds := v.Get("thresholds")
	for _, category := range thresholds.Names() {
		if s.Thresholds == nil {
			s.Thresholds = map[string]float64{}
		}
		s.Thresholds[category] = thresholds.Need(category).Fraction()
	}
}

// loadServer reads where a safeguard or a classifier asks, and what is declared about that.
func (c *Config) loadServer(v yamlfile.Value, isHook bool) (server, safeguard.Remote) {
	var s server
	r := safeguard.Remote{
		TimeoutMS:     int(whole(v.Get("timeout"), time.Millisecond, 10*time.Second, time.Millisecond, time.Hour).Milliseconds()),
		MaxInputBytes: int(v.Get("max_input_bytes").Uint(1<<20, 1, 256<<20)),
	}
	if !isHook || v.Has("model") {
		s.model = c.loadNamedModel(v.Need("model"))
		r.Model = s.model.component.Name
	}
	switch {
	case s.model != nil && s.model.component.Binding == entry.Measured:
		refuseKeys(v, "has no use, since the guard starts the model itself; remove it", "url", "via", "key_file")
		return s, r
	case isHook:
		s.url = httpURL(v.Need("url"), "via")
	default:
		s.url = baseURL(v.Need("url"), "via")
	}
	s.via, s.key = address(v.Get("via"), socket.CheckDial), c.keyFile(v, "key_file")
	return s, r
}

// denyRule also refuses what YAML makes of two common spellings: they compile, and silently match next to nothing.
func denyRule(v yamlfile.Value) string {
	rule := v.Text()
	switch {
	case strings.ContainsAny(rule, "\b\u2029"):
		v.Fail(`has \b or \P in double quotes, where YAML turns it into another character; put the rule in single quotes`)
	case strings.HasSuffix(rule, "\n"):
		v.Fail(`has a rule that ends in a line break; start its block with "|-", or write \n in single quotes`)
	}
	_, err := regexp.Compile(rule)
	v.Check(err)
	return rule
}

func isSeparator(c rune) bool { return c == ',' || c == ' ' }
