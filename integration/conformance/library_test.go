package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const allHold = "all checks hold"

func build(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// buildOwn returns the guest library, and our own program, which knows it by DXVK's name.
func buildOwn(t *testing.T) (library, program string) {
	t.Helper()
	dir, dxvk := filepath.Join(testenv.Root(), "out", "test-bin", "guest"), testenv.Step(t, "dxvk")
	library, program = filepath.Join(dir, "libdxvk_d3d11.so.0"), filepath.Join(dir, "own")
	build(t, "go", "build", "-buildvcs=false", "-buildmode=c-shared", "-o", library, "./cmd/libnereid-d3d11")
	build(t, "cc", "-Wall", "-Werror", "-Wno-missing-braces", "-pthread", "-isystem", filepath.Join(dxvk, "include", "dxvk"),
		"-o", program, "integration/conformance/testdata/own.c", "-L", dir, "-l:"+filepath.Base(library))
	return library, program
}

func TestLibraryWithNoVM(t *testing.T) {
	library, program := buildOwn(t)
	run := func(env ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Env = append([]string{"LD_LIBRARY_PATH=" + filepath.Dir(library)}, env...)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	testenv.Program(t, "nereid-d3d11")
	for _, version := range []int{1, 2} {
		for _, creation := range []string{"NEREID_SYNC_CREATION=0", "NEREID_SYNC_CREATION=1"} {
			t.Run(fmt.Sprint("wire version ", version, ", ", creation), func(t *testing.T) {
				d, err := startDevice(testenv.Command(t, testenv.Program(t, "nereid")), version, t.Output(), vm.Patience)
				if err != nil {
					t.Fatal(err)
				}
				output, err := run("NEREID_SOCKET="+d.socket, creation)
				if err = errors.Join(err, d.stop()); err != nil || !strings.Contains(output, allHold) {
					t.Errorf("%v\n%s", err, output)
				}
			})
		}
	}
	t.Run("the removal event", func(t *testing.T) {
		d, err := startDevice(testenv.Command(t, testenv.Program(t, "nereid")), 2, t.Output(), vm.Patience)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = d.stop() }() // The other cases check how it ends.
		cmd := exec.Command(program, "removal")
		cmd.Env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(library), "NEREID_SOCKET=" + d.socket}
		waiting := vm.StartOnHost(t, "own", cmd)
		waiting.Expect(t, "registered")
		monitor := filepath.Join(filepath.Dir(d.socket), "qmp.sock")
		vm.StartOnHost(t, "ctl", exec.Command(testenv.Program(t, "nereid"), "ctl", "--qmp="+monitor, "3d", "off")).Succeed(t)
		waiting.Succeed(t)
	})
	for setting, want := range map[string]string{
		"NEREID_SOCKET=" + filepath.Join(t.TempDir(), "none"): "NEREID_SOCKET: dial",
		"NEREID_OFF_SCREEN=perhaps":                           "set it to 0 or 1",
	} {
		if output, _ := run(setting); !strings.Contains(output, want) || !strings.Contains(output, "not true: D3D11CreateDevice") {
			t.Errorf("with %s, creating a device should fail and say %q:\n%s", setting, want, output)
		}
	}
}
