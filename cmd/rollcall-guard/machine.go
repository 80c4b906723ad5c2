package main

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"sync"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/nitro/nsm"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/evidence/tsm"
	"github.com/rollcall-log/rollcall/guard"
)

// A tee that is also an [io.Reader] has entropy of its own.
type tee interface {
	guard.TEE
	Sample() ([]byte, error)
}

var errUnknownPlatform = errors.New("use one of: nitro, sev-snp, tdx, simulated")

func openTEE(platform string, hasCollateral bool) (tee, error) {
	switch platform {
	case "nitro":
		t, err := nsm.Open()
		if err != nil {
			return nil, err
		}
		// Salts and receipt ids come from crypto/rand, and so from a kernel that may have taken its first seed
		// from timings that the parent shapes. Asking the module for each would put a device on every request's path.
		mixed, err := mix(rand.Reader, t)
		if err != nil {
			return nil, err
		}
		rand.Reader = mixed
		return t, nil
	case "sev-snp", "tdx":
		t, err := tsm.Open(platform)
		if err != nil {
			return nil, err
		}
		t.HasCollateral = hasCollateral
		return t, nil
	case simulated.Platform:
		digest, err := measure()
		return simulatedTEE{simulated.TEE{Measurement: digest}}, err
	}
	return nil, fmt.Errorf("%q is not a platform; %w", platform, errUnknownPlatform)
}

type simulatedTEE struct{ simulated.TEE }

func (t simulatedTEE) Sample() ([]byte, error) { return t.Attest(entry.Hash{}) }

// measure hashes the running program, as real hardware would hash the enclave's image.
func measure() (entry.Hash, error) {
	path, err := os.Executable()
	if err != nil {
		return entry.Hash{}, err
	}
	program, err := os.ReadFile(path)
	return sha256.Sum256(program), err
}

// mix returns random bytes that are unpredictable if either source is. It reads hardware only once.
func mix(kernel, hardware io.Reader) (io.Reader, error) {
	var seed [32]byte
	if _, err := io.ReadFull(hardware, seed[:]); err != nil {
		return nil, err
	}
	return &mixer{kernel: kernel, stream: mathrand.NewChaCha8(seed)}, nil
}

type mixer struct {
	kernel io.Reader

	mu     sync.Mutex
	stream *mathrand.ChaCha8
}

func (m *mixer) Read(p []byte) (int, error) {
	n, err := m.kernel.Read(p)
	mask := make([]byte, n)
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _ = m.stream.Read(mask) // It never fails.
	return subtle.XORBytes(p, p[:n], mask), err
}
