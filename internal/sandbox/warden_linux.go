package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A watch is the warden's hold on one tool.
type watch struct {
	leader   int      // the launcher and then the tool; also the id of their process group
	exit     int      // a pidfd, readable once the leader has ended
	launcher *os.File // hangs up when the launcher becomes the tool
	listener int      // hears of forbidden calls; -1 until the launcher sends it
	launched bool
}

func runWarden() {
	// A launcher that held these open would keep the guard from seeing the warden die.
	for fd := ordersFD; fd <= stderrFD; fd++ {
		unix.CloseOnExec(fd)
	}
	orders, reports := os.NewFile(ordersFD, "orders"), gob.NewEncoder(os.NewFile(reportsFD, "reports"))
	defer orders.Close()
	// If the guard has gone, the end of its orders says so.
	tell := func(r report) { _ = reports.Encode(r) }
	result, err := keep(orders, func(group int) { tell(report{Group: group}) })
	if err != nil {
		tell(report{Failure: err.Error(), Result: result})
		return
	}
	tell(report{Result: result})
	time.Sleep(spareDelay) // To exit takes a processor that the result may need.
}

// keep sees a tool through its life. It calls started once unless it fails, and leaves nothing behind.
func keep(orders *os.File, started func(group int)) (result Result, err error) {
	w, err := startLauncher()
	if err != nil {
		return result, fmt.Errorf("start a tool's launcher: %w", err)
	}
	var p plan
	defer func() {
		result.ExitCode, result.Signal = w.killAll()
		err = errors.Join(err, removeHome(p.Home))
	}()
	plans := planSender(w.launcher)
	if p, err = receivePlan(orders); err != nil {
		return result, err
	}
	if p.Home, err = os.MkdirTemp(p.Boundary.TempDir, "rollcall-tool-"); err != nil {
		return result, fmt.Errorf("make the tool's private directory: %w; set TMPDIR to a directory that the guard may write to", err)
	}
	if err := plans.Encode(p); err != nil {
		return result, fmt.Errorf("the tool's launcher has ended: %w", err)
	}
	if result, err = w.awaitLaunch(); err != nil {
		return result, err
	}
	if started(w.leader); result.Stop != "" {
		return result, nil
	}
	return w.awaitEnd(newCensus(w.leader, p.Command))
}

func startLauncher() (*watch, error) {
	// Orphans of the tool become the warden's children, so it can tell when the last has gone.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	w := &watch{launcher: os.NewFile(uintptr(pair[0]), "launcher"), listener: -1}
	files := []uintptr{stdinFD, stdoutFD, stderrFD, uintptr(pair[1])}
	w.leader, err = syscall.ForkExec(self, []string{launcherName}, &syscall.ProcAttr{
		Env: os.Environ(), Files: files, Sys: &syscall.SysProcAttr{Setpgid: true, PidFD: &w.exit}})
	for _, fd := range files {
		unix.Close(int(fd))
	}
	return w, err
}

// await returns which of the descriptors have something to read, and which have that or have hung up.
// A negative timeout is none.
func await(timeout time.Duration, fds ...int) (readable, ready map[int]bool, err error) {
	polled := make([]unix.PollFd, len(fds))
	for i, fd := range fds {
		polled[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	err = retry(func() error { _, err := unix.Poll(polled, int(timeout.Milliseconds())); return err })
	readable, ready = map[int]bool{}, map[int]bool{}
	for _, p := range polled {
		readable[int(p.Fd)], ready[int(p.Fd)] = p.Revents&unix.POLLIN != 0, p.Revents != 0
	}
	return readable, ready, err
}

// awaitLaunch returns when the launcher has become the tool. It lets through the one execve that this takes.
func (w *watch) awaitLaunch() (Result, error) {
	launcher := int(w.launcher.Fd())
	for !w.launched {
		readable, ready, err := await(-time.Second, launcher, w.listener, ordersFD)
		switch {
		case err != nil:
			return Result{}, err
		case ready[launcher]:
			err = w.hearLauncher()
		case ready[ordersFD]:
			return Result{Stop: StopCanceled}, nil
		case readable[w.listener]:
			call, heard, err := receiveCall(w.listener)
			if err != nil {
				return Result{}, err
			}
			// Asked after the call is held: the hang-up comes before the tool's first instruction.
			if _, ready, err = await(0, launcher); err != nil {
				return Result{}, err
			}
			if ready[launcher] || heard && call.name() != "execve" {
				return Result{Stop: StopSyscall, Syscall: w.identify(call, heard)}, nil
			}
			if heard {
				if err := call.permit(w.listener); err != nil {
					return Result{}, err
				}
			}
		}
		if err != nil {
			return Result{}, err
		}
	}
	return Result{}, nil
}

func (w *watch) hearLauncher() error {
	text, control := make([]byte, 4*maxPathLength), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := unix.Recvmsg(int(w.launcher.Fd()), text, control, unix.MSG_CMSG_CLOEXEC)
	switch {
	case err != nil:
		return fmt.Errorf("hear the tool's launcher: %w", err)
	case controlSize > 0:
		header, data, _, err := unix.ParseOneSocketControlMessage(control[:controlSize])
		if err != nil {
			return err
		}
		fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
		if err != nil {
			return err
		}
		w.listener = fds[0]
	case n > 0:
		return errors.New(string(text[:n]))
	case w.listener < 0:
		return errors.New("the tool's launcher ended before it was confined")
	default:
		w.launched = true
	}
	return nil
}

// awaitEnd returns when the tool has exited, or must be stopped.
func (w *watch) awaitEnd(c *census) (Result, error) {
	for {
		readable, ready, err := await(censusInterval, w.listener, w.exit, ordersFD)
		switch {
		case err != nil:
			return Result{}, err
		case readable[w.listener]:
			call, heard, err := receiveCall(w.listener)
			return Result{Stop: StopSyscall, Syscall: w.identify(call, heard)}, err
		case ready[w.exit]:
			return Result{}, nil
		case ready[ordersFD]:
			return Result{Stop: StopCanceled}, nil
		case ready[w.listener]: // Its last process is exiting.
			_, _, err := await(-time.Second, w.exit)
			return Result{}, err
		}
		if stop, err := c.take(); stop != "" || err != nil {
			return Result{Stop: stop}, err
		}
	}
}

// identify names a forbidden call. If a signal withdrew it before it was heard, the caller mostly repeats it at once.
func (w *watch) identify(call heldCall, heard bool) string {
	for deadline := time.Now().Add(censusInterval); !heard && time.Now().Before(deadline); {
		if readable, _, _ := await(max(0, time.Until(deadline)), w.listener); !readable[w.listener] {
			break
		}
		call, heard, _ = receiveCall(w.listener)
	}
	if !heard {
		return "unknown"
	}
	return call.name()
}

// killAll returns how the leader ended, once every process is gone. The leader has not been reaped, so its id still
// names this group and no other.
func (w *watch) killAll() (exitCode int, signal string) {
	killGroup(w.leader)
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WALL, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return exitCode, signal
		case pid == w.leader && status.Signaled():
			if exitCode, signal = -1, unix.SignalName(status.Signal()); signal == "" {
				signal = status.Signal().String()
			}
		case pid == w.leader:
			exitCode = status.ExitStatus()
		}
	}
}

func removeHome(home string) error {
	if os.RemoveAll(home) == nil {
		return nil
	}
	// The tool made a directory that its own user may not list. The second try reports what is still wrong.
	_ = filepath.WalkDir(home, func(name string, d fs.DirEntry, _ error) error {
		if d != nil && d.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	if err := os.RemoveAll(home); err != nil {
		// The names in it are the tool's words, which stay out of diagnostics.
		return fmt.Errorf("remove the tool's private directory %s: %w", home, errors.Unwrap(err))
	}
	return nil
}
