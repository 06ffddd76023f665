// Package doctor checks whether this host can give a guest Direct3D, and says
// how to cure what it finds.
package doctor

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/operator/libvirt"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// Status is the verdict of a check.
type Status string

// With Warn a guest works, but worse than it could.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Result is the outcome of one check. All but OK have a cure.
type Result struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Cure   string `json:"cure,omitempty"`
}

// String returns the result as lines for a terminal.
func (r Result) String() string {
	const indent = "                 "
	var out strings.Builder
	fmt.Fprintf(&out, "%-5s%-12s", r.Status, r.Check)
	for i, line := range strings.Split(r.Detail, "\n") {
		if i > 0 {
			out.WriteString(indent)
		}
		out.WriteString(safetext.Escape(line) + "\n")
	}
	if r.Cure != "" {
		out.WriteString(indent + "cure: " + safetext.Escape(r.Cure) + "\n")
	}
	return out.String()
}

// Config says what to check.
type Config struct {
	// VM is the machine's name, or "".
	VM string
	// QEMU is the program to check; by default, the best one that is installed.
	QEMU string
	// QMP is the setting of that name.
	QMP string
	// Nereid is the command line of a device with the VM's settings.
	Nereid  []string
	Sandbox sandbox.Mode
	// The renderers that those settings ask for.
	D3D11, Venus bool
	// Scenes asks for every self-checking scene and the compositor, and not only one frame.
	Scenes bool
	// State is that of the VM's libvirt domain, or "".
	State libvirt.State
	// HugePages says that the VM's RAM is known to be in reserved huge pages.
	HugePages bool
}

// Run makes the checks, as the current user, and yields each result when it is known.
func Run(ctx context.Context, cfg Config) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		for _, check := range []func(context.Context, Config) []Result{
			checkQEMU, checkKVM, checkMemory, checkGPUs, checkFolders, checkSandbox, checkRendering, checkRunning,
		} {
			results := check(ctx, cfg)
			if ctx.Err() != nil || slices.ContainsFunc(results, func(r Result) bool { return !yield(r) }) {
				return
			}
		}
	}
}
