//go:build !linux

package testenv

import "syscall"

// dieWithParent has no counterpart outside Linux, where the test's cleanup alone ends a child.
func dieWithParent() *syscall.SysProcAttr { return nil }
