// Command gen writes everything that follows from Neptune's protocol registry:
// the Direct3D types, the messages, the guest's proxies and C thunks, the
// host's calls into its library, and the page that lists each method.
//
// Its output is committed. Run "make generate" after changing the generator or
// a directive in package check. CONTRIBUTING.md says where to get the registry.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: gen REPOSITORY REGISTRY")
	}
	root := args[0]
	files, err := generate(root, args[1])
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(root, name)
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
			continue
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content of each generated file by its path under root.
func generate(root, registryDir string) (map[string][]byte, error) {
	reg, err := registry.Load(registryDir)
	if err != nil {
		return nil, err
	}
	checks, err := readChecks(root, reg)
	if err != nil {
		return nil, err
	}
	out := &output{}
	emitTypes(out, reg)
	emitInterfaces(out, reg)
	emitMessages(out, reg, "msg", false)
	emitMessages(out, reg, "msg12", true)
	emitProxies(out, reg)
	emitThunks(out, reg)
	emitRoutes(out, reg, checks)
	emitMethodsPage(out, reg, checks)
	return out.finish()
}
