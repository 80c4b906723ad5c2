//go:build services && linux

package soak

import (
	"io"
	"net"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A party is a program that is started again whenever it ends. Other goroutines than the test's use only its life.
type party struct {
	name, disk string
	command    []string
	// serving finds the address in what the program prints.
	serving *regexp.Regexp
	life    atomic.Pointer[life]

	lives            []*life
	notBefore        time.Time
	full, retired    bool
	kills, shortages int
}

// A life is one process of a party.
type life struct {
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
	killed         atomic.Bool
	// starved is set if its disk was ever full.
	starved bool
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) tail() string {
	text := o.String()
	return text[max(0, len(text)-2000):]
}

func (l *life) running() bool {
	if l == nil || l.killed.Load() {
		return false
	}
	select {
	case <-l.ended:
		return false
	default:
		return true
	}
}

// address is "" unless the process serves.
func (l *life) address(serving *regexp.Regexp) string {
	if l.running() {
		if found := serving.FindStringSubmatch(l.stdout.String()); found != nil {
			return found[1]
		}
	}
	return ""
}

func (p *party) running() bool   { return p.life.Load().running() }
func (p *party) address() string { return p.life.Load().address(p.serving) }

func (p *party) kill(downtime time.Duration) {
	if l := p.life.Load(); l.running() {
		l.killed.Store(true)
		_ = l.cmd.Process.Kill() // It may just have ended.
		<-l.ended
		p.kills, p.notBefore = p.kills+1, time.Now().Add(downtime)
	}
}

// tend starts each party that is due. One may end by itself only for lack of room, and must say so.
func (s *site) tend() {
	for _, p := range s.parties {
		if p.retired || p.running() || time.Now().Before(p.notBefore) {
			continue
		}
		if l := p.life.Load(); l != nil && !l.killed.Load() {
			said := l.stderr.String()
			if !l.starved || !strings.Contains(said, noSpace) || l.cmd.ProcessState.Success() {
				s.Fatalf("%s ended by itself with %v:\n%s", p.name, l.cmd.ProcessState, said)
			}
			if strings.Contains(said, "\ngoroutine ") || strings.Contains(said, "auditing from the start") {
				s.Errorf("%s answered a full disk with a stack trace, or by dropping its audit:\n%.2000s", p.name, said)
			}
		}
		l := &life{cmd: exec.Command(p.command[0], p.command[1:]...), ended: make(chan struct{}), starved: p.full}
		l.cmd.Stdout, l.cmd.Stderr, l.cmd.SysProcAttr = &l.stdout, &l.stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		check(s.T, l.cmd.Start())
		go func() {
			defer close(l.ended)
			_ = l.cmd.Wait() // The status is in ProcessState.
		}()
		p.life.Store(l)
		p.lives, p.notBefore = append(p.lives, l), time.Now().Add(200*time.Millisecond)
	}
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if s.tend(); time.Now().After(end) {
			s.Fatalf("waited %v in vain until %s", patience, what)
		}
	}
}

func (s *site) pause(d time.Duration) {
	end := time.Now().Add(d)
	s.until("a pause ends", func() bool { return time.Now().After(end) })
}

// front returns an address that leads to wherever the party serves. A port of its own could be taken while it is down.
func (s *site) front(p *party, serving *regexp.Regexp) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.T, err)
	s.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go forward(near, p.life.Load().address(serving))
		}
	}()
	return listener.Addr().String()
}

func forward(near net.Conn, address string) {
	defer near.Close()
	if address == "" {
		return
	}
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}
