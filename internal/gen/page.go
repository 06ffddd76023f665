package main

import (
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

const methodsIntroduction = `# Direct3D methods

This page lists what ` + "`nereid-d3d11`" + ` does with each DXGI and Direct3D method of the Neptune protocol. A method
stands under the interface that declares it. QueryInterface and Release are transport commands, and AddRef never
leaves the guest. No Direct3D 12 call goes straight to its library: [that API's page](direct3d12.md) describes its checks.

| Treatment | Meaning |
|---|---|
| batched | Queued with its neighbours and passed to DXVK in one crossing, with no allocation |
| forwarded | Passed to DXVK at once |
| served | The host does some or all of the work |
| a status | The fixed answer; the library never sees the call |
| not sent | The wire has no encoding for it, so its command is a fatal error |

Before any call the host checks the type and the device of each object, each array against its count, each pointer
that must not be NULL, and the size of each output. Win32 handles are zero in both directions. The Checks column names
the further checks, which are in ` + "`internal/render/dispatch/check`" + `. A call that fails one is not made, and returns the
check's status with zero outputs. In wire version 2, the methods marked "refs" answer with the ids that their results
already have.`

// emitMethodsPage writes the manual's list of methods.
func emitMethodsPage(out *output, reg *registry.Registry, all checks) {
	f := out.create("docs/methods.md")
	f.line("<!-- %s -->\n\n%s", notice, methodsIntroduction)
	functions := slices.DeleteFunc(slices.Clone(reg.Methods), func(m *registry.Method) bool { return m.Interface != nil })
	emitMethodTable(f, "Functions", functions, all)
	for _, i := range reg.Interfaces {
		if len(i.Methods) > 0 {
			emitMethodTable(f, i.Name, i.Methods, all)
		}
	}
}

func emitMethodTable(f *file, title string, methods []*registry.Method, all checks) {
	f.line("\n## %s\n\n| Method | cmd_type | Treatment | Checks |\n|---|---|---|---|", title)
	for _, m := range methods {
		var names []string
		for _, d := range all.of(m) {
			names = append(names, d.function)
		}
		f.line("| %s | %#08x | %s | %s |", m.Name, m.Op, describe(m, all.of(m)), strings.Join(slices.Compact(names), ", "))
	}
}

func describe(m *registry.Method, own checks) string {
	t, text := treatmentOf(m), "forwarded"
	switch {
	case !m.Sent():
		return "not sent"
	case t.hooked || t.reason != "" && t.status == "":
		text = "served: " + t.reason
	case t.status != "":
		text = "`" + t.status + "`: " + t.reason
	case queued(m, own):
		text = "batched"
	}
	if m.Canonical() && t.status == "" {
		text += "; refs"
	}
	if onlyV1.has(m.FullName()) {
		text += "; wire version 1 only"
	}
	return text
}
