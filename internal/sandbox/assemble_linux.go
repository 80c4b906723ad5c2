package sandbox

import (
	"errors"
	"slices"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
)

// A span is the numbers of calls from first up to the next span's. One block decides them all.
type span struct {
	first uint32
	block seccomp.Label
}

type block struct {
	label   seccomp.Label
	clauses []clause
}

// assemble uses the library's assembler and not its Policy, which cannot notify by default, and which after a failed
// condition goes on to compare an argument with the numbers of calls. Here each block ends in a verdict.
func assemble(policy map[string][]clause) ([]bpf.Instruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	p := seccomp.NewProgram()
	spans, blocks := divide(&p, native, policy)
	search(&p, spans)
	verdicts := 0
	for _, b := range blocks {
		p.SetLabel(b.label)
		verdicts += len(b.clauses)
		for _, c := range b.clauses {
			c.assemble(&p)
		}
		if len(b.clauses) == 0 || len(b.clauses[len(b.clauses)-1].conditions) > 0 {
			p.Ret(forbid)
			verdicts++
		}
	}
	body, err := p.Assemble()
	// The library bridges a jump over more than 255 instructions by inserting one of these, and then miscounts.
	for _, instruction := range body {
		switch instruction.(type) {
		case bpf.Jump, bpf.RetConstant:
			verdicts--
		}
	}
	if verdicts < 0 {
		return nil, errors.New("the tool's system calls make too long a filter; grant fewer single calls, or whole sets")
	}
	const numberOffset, archOffset = 0, 4
	return append([]bpf.Instruction{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(native.ID), SkipTrue: 1},
		bpf.RetConstant{Val: uint32(forbid)},
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
	}, body...), err
}

// divide covers all numbers with spans. Calls with one verdict share a block, and neighbours a span, since the kernel
// takes longer to install a longer filter.
func divide(p *seccomp.Program, native *arch.Info, policy map[string][]clause) (spans []span, blocks []block) {
	byNumber, last := map[int][]clause{}, 0
	for name, clauses := range policy {
		if number, exists := native.SyscallNames[name]; exists {
			byNumber[number], last = clauses, max(last, number)
		}
	}
	// The number after the last has no clauses, and so starts a span that forbids all the rest.
	for number := range last + 2 {
		i := slices.IndexFunc(blocks, func(b block) bool { return sameVerdict(b.clauses, byNumber[number]) })
		if i < 0 {
			i, blocks = len(blocks), append(blocks, block{p.NewLabel(), byNumber[number]})
		}
		if len(spans) == 0 || spans[len(spans)-1].block != blocks[i].label {
			spans = append(spans, span{uint32(number), blocks[i].label})
		}
	}
	return spans, blocks
}

// search jumps to the block of the call's span, among two or more. It halves them, since the kernel runs a new filter
// once for every number.
func search(p *seccomp.Program, spans []span) {
	middle := len(spans) / 2
	halves, targets := [2][]span{spans[:middle], spans[middle:]}, [2]seccomp.Label{}
	for i, half := range halves {
		if targets[i] = half[0].block; len(half) > 1 {
			targets[i] = p.NewLabel()
		}
	}
	p.JmpIf(bpf.JumpGreaterOrEqual, spans[middle].first, targets[1], targets[0])
	for i, half := range halves {
		if len(half) > 1 {
			p.SetLabel(targets[i])
			search(p, half)
		}
	}
}

func sameVerdict(a, b []clause) bool {
	return slices.EqualFunc(a, b, func(a, b clause) bool { return a.action == b.action && len(a.conditions)+len(b.conditions) == 0 })
}

func (c clause) assemble(p *seccomp.Program) {
	nextClause := p.NewLabel()
	for _, test := range c.conditions {
		holds := p.NewLabel()
		if test.high {
			p.LdHi(test.argument)
		} else {
			p.LdLo(test.argument)
		}
		if last := len(test.values) - 1; last < 0 {
			p.JmpIf(bpf.JumpBitsSet, test.anyBit, holds, nextClause)
		} else {
			for _, value := range test.values[:last] {
				p.JmpIfTrue(bpf.JumpEqual, value, holds)
			}
			p.JmpIf(bpf.JumpEqual, test.values[last], holds, nextClause)
		}
		p.SetLabel(holds)
	}
	p.Ret(c.action)
	p.SetLabel(nextClause)
}
