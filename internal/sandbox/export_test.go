package sandbox

import "runtime"

// AwaitSpare returns the spare warden's process id.
func (e *Executor) AwaitSpare() int {
	for ; ; runtime.Gosched() {
		e.mu.Lock()
		spare := e.spare
		e.mu.Unlock()
		if spare != nil {
			return spare.cmd.Process.Pid
		}
	}
}

func (e *Executor) DismissSpare() {
	e.AwaitSpare()
	w, _, _ := e.takeWarden()
	w.dismiss()
	e.busy.Done()
}
