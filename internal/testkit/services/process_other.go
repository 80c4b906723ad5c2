//go:build !linux

package services

import (
	"os/exec"
	"syscall"
)

func endWithParent(*exec.Cmd, syscall.Signal) {}
