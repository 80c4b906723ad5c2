package modelserver

import "sync"

const keptOutput = 2 << 10

type process struct {
	kill   func()
	output startOutput
	// state says how it ended, once done is closed.
	state string
	done  chan struct{}
}

// startOutput keeps the end of what a server prints while it starts. What it prints later may hold prompts.
type startOutput struct {
	mu    sync.Mutex
	tail  []byte
	ended bool
}

func (o *startOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.ended {
		o.tail = append(o.tail, p...)
		o.tail = o.tail[max(0, len(o.tail)-keptOutput):]
	}
	return len(p), nil
}

// end returns what was kept, and drops all that follows.
func (o *startOutput) end() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
	return o.tail
}
