// Package manpage writes nereid(1). Its commands and flags come from the command line's own model,
// so the page cannot fall behind.
package manpage

import (
	_ "embed"
	"io"
	"slices"
	"strings"
	"text/template"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/version"
)

//go:embed nereid.1.tmpl
var source string

var escaper = strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&")

// roff makes text literal, even at the start of a line.
func roff(text string) string { return `\&` + escaper.Replace(text) }

type command struct {
	*kong.Node
	// Own are the flags to describe, and Shared those described under an earlier command.
	Own, Shared []*kong.Flag
}

// Write writes the page for the program that app describes.
func Write(w io.Writer, app *kong.Application) error {
	var commands []command
	described := map[[2]string]bool{}
	for _, node := range app.Leaves(true) {
		c := command{Node: node}
		for _, flag := range slices.DeleteFunc(slices.Clone(node.Flags), func(f *kong.Flag) bool { return f.Hidden }) {
			key := [2]string{flag.Name, flag.Help}
			if described[key] {
				c.Shared = append(c.Shared, flag)
			} else {
				c.Own = append(c.Own, flag)
			}
			described[key] = true
		}
		commands = append(commands, c)
	}
	page, err := template.New("").Funcs(template.FuncMap{"roff": roff, "release": version.Release}).Parse(source)
	if err != nil {
		return err
	}
	return page.Execute(w, commands)
}
