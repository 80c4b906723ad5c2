package catalogue

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// A helper is a function that rules may call. Without within, it returns what clean makes of its one argument.
// With it, it cleans a value and a bound, or a list of bounds, and says whether the value is within any.
type helper struct {
	clean  func(string) (string, error)
	within func(value, bound string) (bool, error)
}

var helpers = map[string]helper{
	"cleanPath":    {clean: cleanPath},
	"pathWithin":   {cleanPath, pathWithin},
	"mailAddress":  {clean: mailAddress},
	"mailDomain":   {clean: mailDomain},
	"domainWithin": {cleanHost, domainWithin},
	"cleanURL":     {clean: cleanURL},
	"urlHost":      {clean: urlHost},
	"urlQuery":     {clean: urlQuery},
	"urlWithin":    {cleanURL, urlWithin},
}

func (h helper) declare(name string) cel.EnvOption {
	if h.within == nil {
		return cel.Function(name, cel.Overload(name+"_string", []*cel.Type{cel.StringType}, cel.StringType, cel.UnaryBinding(h.unary)))
	}
	return cel.Function(name,
		cel.Overload(name+"_string", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType, cel.BinaryBinding(h.binary)),
		cel.Overload(name+"_list", []*cel.Type{cel.StringType, cel.ListType(cel.StringType)}, cel.BoolType, cel.BinaryBinding(h.binary)))
}

func (h helper) unary(value ref.Val) ref.Val {
	clean, err := h.clean(stringsOf(value)[0])
	if err != nil {
		return types.WrapErr(err)
	}
	return types.String(clean)
}

func (h helper) binary(value, bounds ref.Val) ref.Val {
	clean, err := h.clean(stringsOf(value)[0])
	if err != nil {
		return types.WrapErr(err)
	}
	// As in CEL's own exists, a match outweighs an error.
	var result ref.Val = types.False
	for _, bound := range stringsOf(bounds) {
		var within bool
		if bound, err = h.clean(bound); err == nil {
			within, err = h.within(clean, bound)
		}
		if err != nil {
			result = types.WrapErr(err)
		} else if within {
			return types.True
		}
	}
	return result
}

// stringsOf takes a string, or a list of them.
func stringsOf(value ref.Val) (all []string) {
	list, ok := value.(traits.Lister)
	if !ok {
		text, _ := value.(types.String)
		return []string{string(text)}
	}
	for items := list.Iterator(); items.HasNext() == types.True; {
		all = append(all, stringsOf(items.Next())...)
	}
	return all
}

// helperCosts charges for the text that a helper reads. CEL would charge one unit a call.
type helperCosts struct{}

func (helperCosts) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	if _, ok := helpers[function]; !ok {
		return nil
	}
	const perText = 10
	cost := uint64(perText + len(stringsOf(args[0])[0]))
	if len(args) > 1 {
		each := cost
		for _, bound := range stringsOf(args[1]) {
			cost += each + uint64(len(bound))
		}
	}
	return &cost
}
