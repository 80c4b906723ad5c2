package proxy

import (
	"fmt"
	"maps"
	"slices"
)

// models knows where each name that a client may ask for leads.
type models struct {
	byName map[string]*upstream
	// list is the answer to GET /v1/models.
	list []byte
}

func newModels(o Options) (*models, error) {
	m := &models{byName: map[string]*upstream{}}
	var names []string
	for _, model := range o.Declaration.Models {
		u := o.Upstreams[model.Name]
		if u.URL == nil || u.Transport == nil {
			return nil, fmt.Errorf("the model %q has no upstream", model.Name)
		}
		m.byName[model.Name] = &upstream{u, model.Name, int64(o.Config.MaxResponseBytes)}
		names = append(names, model.Name)
	}
	if len(names) == 1 { // Servers of one model let a request leave it out.
		m.byName[""] = m.byName[names[0]]
	}
	for _, alias := range slices.Sorted(maps.Keys(o.Config.Aliases)) {
		u := m.byName[o.Config.Aliases[alias]]
		if u == nil || m.byName[alias] != nil {
			return nil, fmt.Errorf("the alias %q must lead to a declared model, and not be the name of one", alias)
		}
		if m.byName[alias] = u; alias != AnyModel {
			names = append(names, alias)
		}
	}
	m.list = modelList(o.Declaration.Service, names)
	return m, nil
}

// find returns nil for an unknown name.
func (m *models) find(name string) *upstream {
	if u := m.byName[name]; u != nil {
		return u
	}
	return m.byName[AnyModel]
}

// modelList has the members of both OpenAI's list and Anthropic's.
func modelList(service string, names []string) []byte {
	list := object{"object": "list", "has_more": false}
	var data []object
	for _, name := range names {
		data = append(data, object{
			"id": name, "object": "model", "created": 0, "owned_by": service,
			"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z",
		})
		list["first_id"], list["last_id"] = names[0], name
	}
	list["data"] = data
	return marshal(list)
}
