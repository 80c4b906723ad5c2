package services

import (
	"cmp"
	"os/exec"
	"syscall"
)

// endWithParent covers a test that times out, and so runs no clean-up.
func endWithParent(cmd *exec.Cmd, fatal syscall.Signal) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = fatal
}
