// Package version holds the release number that every program reports.
package version

import (
	"fmt"
	"runtime/debug"
)

// The release.
const (
	Major = 0
	Minor = 1
	Micro = 0
)

// Release returns the release as "major.minor.micro".
func Release() string {
	return fmt.Sprintf("%d.%d.%d", Major, Minor, Micro)
}

// String returns the release, followed by the commit where the build recorded one.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				return fmt.Sprintf("%s (%.12s)", Release(), s.Value)
			}
		}
	}
	return Release()
}
