package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// directive ties a function of package check to the methods that match a
// pattern. It is written above the function, as
//
//	//nereid:check ID3D11DeviceContext.?SSetSamplers(StartSlot, NumSamplers, 16)
//
// An argument is a field of the method's message, This, or a Go constant.
type directive struct {
	function string
	methods  patterns
	args     []string
}

var (
	directiveLine = regexp.MustCompile(`^//nereid:check\s+([^\s(]+)\((.*)\)\s*$`)
	functionLine  = regexp.MustCompile(`^func (\w+)`)
)

// checks holds the directives of package check.
type checks []directive

func readChecks(root string, reg *registry.Registry) (checks, error) {
	sources, err := filepath.Glob(filepath.Join(root, folders["check"], "*.go"))
	if err != nil {
		return nil, err
	}
	var all checks
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		unbound := len(all)
		for n, line := range strings.Split(string(text), "\n") {
			if f := functionLine.FindStringSubmatch(line); f != nil {
				for ; unbound < len(all); unbound++ {
					all[unbound].function = f[1]
				}
			} else if strings.HasPrefix(line, "//nereid:check") {
				d, ok := parseDirective(line)
				if !ok || !slices.ContainsFunc(reg.Methods, d.matches) {
					return nil, fmt.Errorf("%s:%d: the directive is malformed or matches no method", source, n+1)
				}
				all = append(all, d)
			}
		}
	}
	return all, nil
}

func parseDirective(line string) (directive, bool) {
	parts := directiveLine.FindStringSubmatch(line)
	if parts == nil {
		return directive{}, false
	}
	return directive{methods: patterns{parts[1]}, args: strings.Fields(strings.ReplaceAll(parts[2], ",", " "))}, true
}

func (d directive) matches(m *registry.Method) bool { return !m.D3D12 && d.methods.has(m.FullName()) }

func (c checks) of(m *registry.Method) checks {
	return slices.DeleteFunc(slices.Clone(c), func(d directive) bool { return !d.matches(m) })
}

// mention reports whether a check takes the parameter.
func (c checks) mention(p *registry.Field) bool {
	return slices.ContainsFunc(c, func(d directive) bool { return slices.Contains(d.args, p.GoName) })
}

// call returns the check as a Go expression.
func (d directive) call(m *registry.Method, this string, spell func(*registry.Field) string) string {
	args := slices.Clone(d.args)
	for i, arg := range args {
		if at := slices.IndexFunc(m.Params, func(p *registry.Field) bool { return p.GoName == arg }); at >= 0 {
			args[i] = spell(m.Params[at])
		} else if arg == "This" {
			args[i] = this
		}
	}
	return fmt.Sprintf("check.%s(%s)", d.function, strings.Join(args, ", "))
}
