package guard

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/sandbox"
)

// A handler is the guard's public side.
type handler struct {
	http.Handler
	// models must be started before the guard enrols.
	models *modelSet
	// tasks is nil without agents, and executor without local tools.
	tasks    *agent.Monitor
	executor *sandbox.Executor
}

// close stops the tools that still run.
func (h *handler) close() {
	if h.executor != nil {
		h.executor.Close()
	}
}

func (c *Config) newHandler(d *entry.Declaration, env Environment, r tickets) (_ *handler, err error) {
	h := &handler{models: newModelSet(c.allModels()...)}
	defer func() {
		if err != nil {
			h.close()
		}
	}()
	o := proxy.Options{Config: c.proxy, Declaration: d, MaxOpenRequests: c.maxOpenRequests, Roll: r, Logger: env.Logger,
		Upstreams: map[string]proxy.Upstream{}, Endpoints: map[string]safeguard.Endpoint{}}
	asserted := h.endpoint(env, c.upstream)
	for _, m := range c.models {
		u := proxy.Upstream{URL: asserted.URL, Transport: asserted.Transport, Key: asserted.Key, KeyHeader: c.upstreamKeyHeader}
		if m.component.Binding == entry.Measured {
			own := h.endpoint(env, server{model: m})
			u = proxy.Upstream{URL: own.URL, Transport: own.Transport, Anonymous: true}
		}
		o.Upstreams[m.component.Name] = u
	}
	for name, s := range c.safeguards {
		o.Endpoints[name] = h.endpoint(env, s)
	}
	if d.Plan != nil {
		if o.Classifier, err = safeguard.NewClassifier(d.Plan, c.classifierRemote, h.endpoint(env, c.classifier)); err != nil {
			return nil, err
		}
	}
	if c.agent != nil {
		if h.tasks, err = c.newMonitor(h, d, env, r); err != nil {
			return nil, err
		}
	}
	o.Tasks = h.tasks
	h.Handler, err = proxy.New(o)
	return h, err
}

// allModels returns those that serve users, back a safeguard, answer the monitoring plan or plan tasks.
func (c *Config) allModels() []*model {
	all := slices.Clone(c.models)
	for _, name := range slices.Sorted(maps.Keys(c.safeguards)) {
		all = append(all, c.safeguards[name].model)
	}
	if c.agent != nil {
		all = append(all, c.agent.planner.model)
	}
	return slices.DeleteFunc(append(all, c.classifier.model), func(m *model) bool { return m == nil })
}

func (h *handler) endpoint(env Environment, s server) safeguard.Endpoint {
	if s.model != nil && s.model.component.Binding == entry.Measured {
		return safeguard.Endpoint{URL: &url.URL{Scheme: "http", Host: "localhost", Path: "/"}, Transport: h.models.transport(s.model)}
	}
	return safeguard.Endpoint{URL: s.url, Transport: transportVia(env, s.via), Key: s.key}
}
