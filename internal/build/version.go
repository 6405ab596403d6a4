// Package build says which Millrace this is.
package build

import "runtime/debug"

// stamped is set by the linker, in make dist.
var stamped string

// Version returns the release's version, else the module's, else "devel".
func Version() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
