package sandbox

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
)

// decide is what a call's clauses mean.
func decide(clauses []clause, args [6]uint64) seccomp.Action {
	for _, c := range clauses {
		fails := func(test condition) bool {
			half := uint32(args[test.argument])
			if test.high {
				half = uint32(args[test.argument] >> 32)
			}
			return half&test.anyBit == 0 && !slices.Contains(test.values, half)
		}
		if !slices.ContainsFunc(c.conditions, fails) {
			return c.action
		}
	}
	return forbid
}

func TestTheFilterMeansItsPolicy(t *testing.T) {
	native, err := arch.GetInfo("")
	if err != nil {
		t.Skip(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	sets := []string{"@write", "@spawn", "@network"}
	grants := [][]string{nil, {"@write"}, {"@spawn"}, {"@network"}, sets}
	// Scattered calls make the longest filters, and the library misplaces a jump over more than 255 instructions.
	for range 8 {
		all, _ := expandSyscalls(sets)
		grants = append(grants, slices.DeleteFunc(all, func(name string) bool { return name != "socket" && random.IntN(2) == 0 }))
	}
	for _, names := range grants {
		granted, _ := expandSyscalls(names)
		policy := policyFor(granted)
		program, err := assemble(policy)
		vm, vmErr := bpf.NewVM(program)
		if err := errors.Join(err, vmErr); err != nil {
			t.Fatal(err)
		}
		run := func(number int, abi arch.AuditArch, args [6]uint64) seccomp.Action {
			words := []uint32{uint32(number), uint32(abi), 0, 0}
			for _, a := range args {
				words = append(words, uint32(a), uint32(a>>32))
			}
			data, _ := binary.Append(nil, binary.BigEndian, words) // This machine loads words as a network does.
			action, err := vm.Run(data)
			if err != nil {
				t.Fatal(err)
			}
			return seccomp.Action(action)
		}
		for number := range 600 {
			clauses := policy[native.SyscallNumbers[number]]
			// Arguments are drawn from the values that matter, and from the numbers of calls.
			pools, trials := [6][]uint32{}, 2
			for _, c := range clauses {
				for _, test := range c.conditions {
					pools[test.argument] = append(append(pools[test.argument], test.values...), test.anyBit)
					trials += 200
				}
			}
			for range trials {
				var args [6]uint64
				for i, pool := range pools {
					pool = append(pool, random.Uint32N(500), random.Uint32())
					args[i] = uint64(pool[random.IntN(len(pool))]) | random.Uint64N(2)<<32
				}
				if got, want := run(number, native.ID, args), decide(clauses, args); got != want {
					t.Fatalf("%v: call %d%x gives %#x, want %#x", names, number, args, uint32(got), uint32(want))
				}
			}
			if run(number, arch.MIPS.ID, [6]uint64{}) != forbid || run(number|arch.X32.SeccompMask, native.ID, [6]uint64{}) != forbid {
				t.Fatalf("%v: call %d passes through another ABI", names, number)
			}
		}
	}
}

func TestAFilterWithALongJumpIsRefused(t *testing.T) {
	native, err := arch.GetInfo("")
	if err != nil {
		t.Skip(err)
	}
	// Neighbours with different verdicts take a jump each.
	for calls, fits := range map[int]bool{200: true, 460: false} {
		policy := map[string][]clause{}
		for number := range calls {
			policy[native.SyscallNumbers[number]] = []clause{{action: seccomp.ActionErrno | seccomp.Action(number%2)}}
		}
		if _, err := assemble(policy); (err == nil) != fits {
			t.Errorf("%d calls: %v", calls, err)
		}
	}
}

func TestEveryNameIsACallWithOneMeaning(t *testing.T) {
	names := slices.Clone(basicSyscalls)
	for _, set := range syscallSets {
		names = append(names, set...)
	}
	for _, list := range declinedSyscalls {
		names = append(names, strings.Fields(list)...)
	}
	for i, name := range names {
		if !isSyscall(name) || slices.Contains(names[:i], name) {
			t.Errorf("%s is unknown, or listed twice", name)
		}
	}
}
