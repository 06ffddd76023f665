package wine

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
)

const (
	allHold = "all checks hold"
	// ownStatus is what testdata/own.c exits with if all is well.
	ownStatus = 7
)

func TestLauncher(t *testing.T) {
	d, dev := newDesktop(t), startDevice(t)
	launcher, own := inCheckout("bin/nereid-wine"), inCheckout("out/wine/own.exe")
	holds := func(t *testing.T, args ...string) {
		t.Helper()
		output, status := d.outputOf(t, d.command(append([]string{dev.setting, "timeout", "3m"}, args...)...))
		if status != ownStatus || !strings.Contains(output, allHold) || strings.Contains(output, "DXVK: ") {
			t.Fatalf("%s ended with status %d:\n%s", args, status, output)
		}
	}
	dxvk := read(t, d.system("d3d11.dll"))

	for _, part := range []string{"windows", "threads"} {
		t.Run(part, func(t *testing.T) { holds(t, launcher, own, part) })
	}
	t.Run("a killed program harms no other", func(t *testing.T) {
		victim := vm.StartOnHost(t, "own.exe", d.command(dev.setting, launcher, own, "forever"))
		victim.Expect(t, "drawing")
		noError(t, victim.Kill())
		victim.Wait(t)
		holds(t, launcher, own, "windows")
	})
	t.Run("plain Wine still gets DXVK", func(t *testing.T) {
		d.run(t, onDXVK, program{path: own, args: []string{"draws"}}, "3m")
	})
	t.Run("install and uninstall", func(t *testing.T) {
		const key = `HKCU\Software\Wine\DllOverrides`
		d.succeed(t, "wine", "reg", "add", key, "/v", "d3d11", "/d", "native", "/f")
		before := d.succeed(t, "wine", "reg", "query", key)
		for range 2 {
			d.succeed(t, launcher, "--install")
		}
		holds(t, "wine", own, "windows")
		d.succeed(t, launcher, "--uninstall")
		if after := d.succeed(t, "wine", "reg", "query", key); after != before {
			t.Errorf("the overrides were\n%s\nand are now\n%s", before, after)
		}
		if _, err := os.Stat(d.system("nereid.dll")); err == nil || !bytes.Equal(read(t, d.system("d3d11.dll")), dxvk) {
			t.Error("the prefix does not have its earlier files again")
		}
	})
	t.Run("bad input", func(t *testing.T) {
		old := filepath.Join(d.dir, "old.exe")
		noError(t, os.WriteFile(old, empty32BitProgram(), 0o644))
		for want, args := range map[string][]string{
			"cannot find Wine":    {"WINE=none", launcher, own},
			"found no Nereid":     {launcher, own},
			"--keep-listening":    {"NEREID_SOCKET=/none", launcher, own},
			"is a 32-bit program": {dev.setting, launcher, old},
			"no such file":        {dev.setting, launcher, "./none.exe"},
		} {
			if output, status := d.outputOf(t, d.command(args...)); status != 1 || !strings.Contains(output, want) || strings.Count(output, "\n") != 1 {
				t.Errorf("%s should fail with one line that says %q, and gave status %d and:\n%s", args, want, status, output)
			}
		}
	})
}

// empty32BitProgram has only the headers.
func empty32BitProgram() []byte {
	const headerAt, i386, optionalSize, magic32, directories = 64, 0x14c, 224, 0x10b, 16
	file, le := make([]byte, headerAt+24+optionalSize), binary.LittleEndian
	copy(file, "MZ")
	le.PutUint32(file[60:], headerAt)
	copy(file[headerAt:], "PE")
	le.PutUint16(file[headerAt+4:], i386)
	le.PutUint16(file[headerAt+20:], optionalSize)
	le.PutUint16(file[headerAt+24:], magic32)
	le.PutUint32(file[headerAt+24+92:], directories)
	return file
}

// With no library for Direct3D 12 on the host, a program gets Wine's own.
func TestOtherVersionsOfDirect3DStillRun(t *testing.T) {
	needAll(t)
	d, dev := newDesktop(t), startDevice(t, "--vkd3d=off")
	for name, dll := range d.wines { // Wine's Direct3D 12 does not run on DXVK's DXGI.
		noError(t, os.WriteFile(d.system(name), dll, 0o644))
	}
	presents := func(starter string) {
		t.Helper()
		output := d.succeed(t, dev.setting, "timeout", "3m", starter, inCheckout("out/wine/others.exe"))
		if !strings.Contains(output, "Direct3D 9 gives 0\n") || !strings.Contains(output, "Direct3D 12 gives 0\n") {
			t.Errorf("under %s the program printed:\n%s", starter, output)
		}
	}
	presents("wine")
	presents(inCheckout("bin/nereid-wine"))
	d.succeed(t, inCheckout("bin/nereid-wine"), "--install")
	presents("wine")
}
