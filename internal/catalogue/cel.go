package catalogue

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/env"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
)

const (
	maxExpressionSize = 4096
	// maxCost is what all of a call's rules may cost together, in CEL's units. Unlike a time limit, it replays.
	maxCost = 1_000_000
	// costModel is pinned, so that a newer library gives an old call the same verdict.
	costModel = 1

	promptType = "rollcall.prompt"
)

// unreplayable are the standard functions that read the machine's time zones, and the one that would lead past
// the types of arguments to a map, whose order is random.
var unreplayable = []string{
	"dyn", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours", "getMilliseconds",
	"getMinutes", "getMonth", "getSeconds",
}

// objectTypes tells CEL's checker the fields of args and prompt, so that a misspelt one is found in the catalogue.
type objectTypes struct {
	types.Provider
	fields map[string]map[string]*types.Type
}

func (o *objectTypes) FindStructType(name string) (*types.Type, bool) {
	if _, ok := o.fields[name]; !ok {
		return nil, false
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

func (o *objectTypes) FindStructFieldNames(name string) ([]string, bool) {
	fields, ok := o.fields[name]
	return slices.Sorted(maps.Keys(fields)), ok
}

func (o *objectTypes) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	t, ok := o.fields[name][field]
	if !ok {
		return nil, false
	}
	return &types.FieldType{Type: t}, true
}

var scalarTypes = map[string]*types.Type{
	typeString: types.StringType, typeInteger: types.IntType, typeNumber: types.DoubleType, typeBoolean: types.BoolType,
}

func (o *objectTypes) declare(name string, fields Fields) *types.Type {
	declared := map[string]*types.Type{}
	for field, f := range fields {
		t, ok := scalarTypes[f.Type]
		if !ok {
			t = o.declare(name+"/"+field, f.Fields)
		}
		if f.List {
			t = types.NewListType(t)
		}
		declared[field] = t
	}
	o.fields[name] = declared
	return types.NewObjectType(name)
}

// A compiler checks expressions against the tools of one catalogue.
type compiler struct {
	base    *cel.Env
	objects *objectTypes
	byTool  map[string]*cel.Env
}

func newCompiler(c *Catalogue) (*compiler, error) {
	registry, err := types.NewRegistry()
	if err != nil {
		return nil, err
	}
	objects := &objectTypes{registry, map[string]map[string]*types.Type{}}
	mentions := Fields{}
	for name := range c.mentions {
		mentions[name] = Field{Type: typeString, List: true}
	}
	subset := &env.LibrarySubset{}
	for _, name := range unreplayable {
		subset.ExcludeFunctions = append(subset.ExcludeFunctions, &env.Function{Name: name})
	}
	options := []cel.EnvOption{
		cel.CustomTypeProvider(objects), cel.StdLib(cel.StdLibSubset(subset)), cel.CostModelVersion(costModel),
		cel.ParserExpressionSizeLimit(maxExpressionSize), cel.CrossTypeNumericComparisons(true), cel.EnableIdentifierEscapeSyntax(),
		cel.ExtendedValidations(), cel.Variable("prompt", objects.declare(promptType, mentions)),
	}
	for name, h := range helpers {
		options = append(options, h.declare(name))
	}
	base, err := cel.NewCustomEnv(options...)
	return &compiler{base, objects, map[string]*cel.Env{}}, err
}

// A program is a rule's expression, compiled for one tool.
type program struct {
	cel.Program
	// mentions are the fields of prompt that it reads.
	mentions []string
}

func (c *compiler) compile(expression string, tool *Tool) (_ *program, err error) {
	e := c.byTool[tool.Name]
	if e == nil {
		if e, err = c.base.Extend(cel.Variable("args", c.objects.declare("arguments of "+tool.Name, tool.Arguments))); err != nil {
			return nil, err
		}
		c.byTool[tool.Name] = e
	}
	checked, issues := e.Compile(expression)
	if issues.Err() != nil {
		return nil, c.explain(issues.Errors()[0], tool)
	}
	if !checked.OutputType().IsExactType(types.BoolType) {
		return nil, fmt.Errorf("it gives %s, and must give true or false", checked.OutputType())
	}
	p := &program{}
	tree := checked.NativeRep()
	for _, node := range ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher()) {
		if err := checkNode(node); err != nil {
			return nil, err
		}
		if node.Kind() == ast.SelectKind && tree.GetType(node.AsSelect().Operand().ID()).TypeName() == promptType {
			p.mentions = append(p.mentions, node.AsSelect().FieldName())
		}
	}
	p.Program, err = e.Program(checked, cel.CostTracking(helperCosts{}), cel.CostLimit(maxCost),
		cel.OptimizeRegex(interpreter.MatchesRegexOptimization))
	return p, err
}

func (c *compiler) explain(issue *cel.Error, tool *Tool) error {
	message := strings.TrimSuffix(issue.Message, " (in container '')")
	switch {
	case strings.HasPrefix(message, "undefined field"):
		mentions, _ := c.objects.FindStructFieldNames(promptType)
		message += fmt.Sprintf("; args has %v and prompt has %v", tool.Arguments.names(), mentions)
	case strings.HasPrefix(message, "undeclared reference"):
		message += fmt.Sprintf("; the variables are args and prompt, and the helpers are %v", slices.Sorted(maps.Keys(helpers)))
	case strings.ContainsAny(message, "“”‘’"):
		message += "; use straight quotes"
	}
	if issue.Location.Line() < 1 {
		return errors.New(message)
	}
	return fmt.Errorf("at %d:%d of the expression: %s", issue.Location.Line(), issue.Location.Column()+1, message)
}

// checkNode refuses what would not replay, what a caller could make slow, and constants that no call could satisfy.
func checkNode(node ast.NavigableExpr) error {
	if node.Kind() == ast.MapKind || node.Kind() == ast.StructKind {
		return errors.New("it builds a map, whose order would differ in a replay; use a list")
	}
	if node.Type().Kind() == types.DynKind {
		return errors.New("it has a value of no fixed type, such as an item of []")
	}
	if node.Kind() != ast.CallKind {
		return nil
	}
	name, args := node.AsCall().FunctionName(), node.AsCall().Args()
	if name == "matches" && args[len(args)-1].Kind() != ast.LiteralKind {
		return errors.New("the pattern of matches must be written out, not computed")
	}
	h, ok := helpers[name]
	if !ok {
		return nil
	}
	if last := args[len(args)-1]; last.Kind() == ast.ListKind {
		args = slices.Concat(args, last.AsList().Elements())
	}
	for _, arg := range args {
		if text, ok := arg.AsLiteral().(types.String); ok {
			if _, err := h.clean(string(text)); err != nil {
				return fmt.Errorf("%s cannot take %+q: %w", name, text, err)
			}
		}
	}
	return nil
}

// run drops CEL's error, which may quote an argument.
func (p *program) run(variables map[string]any, spent *uint64) Code {
	result, details, err := p.Eval(variables)
	if cost := details.ActualCost(); cost != nil {
		*spent += *cost
	}
	_, stopped := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case stopped || *spent > maxCost:
		return TooCostly
	case err != nil:
		return Undecidable
	case result != types.True:
		return OutsideLimit
	}
	return Allowed
}
