// Package version names the release that the binaries were built from.
package version

// Version is set by the linker; see the Makefile.
var Version = "dev"
