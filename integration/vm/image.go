package vm

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm/internal/control"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// shortCuts leave out checks, hardening and tracing, which are slow under emulation. The timer
// check also fails on a busy host.
const shortCuts = "no_timer_check cryptomgr.notests mitigations=off init_on_alloc=0 rodata=off noreplace-smp " +
	"audit=0 ipv6.disable=1 lsm=capability 8250.nr_uarts=1 initcall_blacklist=tracer_init_tracefs,trace_eval_init," +
	"init_kprobe_trace,slab_late_init,load_system_certificate_list,damon_stat_init"

// Image is what QEMU needs to boot a guest directly.
type Image struct {
	Kernel, Initrd, KernelArgs string
}

// Image writes the guest's initramfs into dir: u-root's, followed by an archive of this guest's own files.
func (c Config) Image(tb testing.TB, dir string) Image {
	tb.Helper()
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		return data
	}
	files := map[string][]byte{
		control.Agent:       read(testenv.Program(tb, "./integration/vm/agent")),
		control.BootModules: []byte(strings.Join(c.bootModules(), " ")),
	}
	for _, name := range c.Programs {
		program := testenv.Program(tb, name)
		files["/bin/"+filepath.Base(program)] = read(program)
	}
	kernel := testenv.Step(tb, "kernel")
	modules, err := os.ReadDir(filepath.Join(kernel, "modules"))
	if err != nil {
		tb.Fatal(err)
	}
	for _, module := range modules {
		files[path.Join(control.Modules, module.Name())] = lighten(read(filepath.Join(kernel, "modules", module.Name())))
	}
	maps.Copy(files, c.Files)

	archive := bytes.NewBuffer(read(filepath.Join(testenv.Step(tb, "initramfs"), "initramfs.cpio")))
	appendArchive(archive, files)
	// QEMU 11.1's microvm loads the archive so that it ends in the last page of RAM, at whose end
	// the firmware has put the ACPI tables. So it must reach only a little into that page.
	archive.Write(make([]byte, -archive.Len()&0xfff+4))
	skipped := shortCuts
	if !c.Keyboard {
		skipped += ",i8042_init"
	}
	image := Image{
		Kernel:     filepath.Join(kernel, "vmlinux"),
		Initrd:     filepath.Join(dir, "initramfs.cpio"),
		KernelArgs: "console=ttyS0 quiet " + skipped + " " + c.KernelArgs,
	}
	if err := os.WriteFile(image.Initrd, archive.Bytes(), 0o644); err != nil {
		tb.Fatal(err)
	}
	return image
}

// lighten hides a module's signature and type information from the kernel. Checking them is slow
// under emulation.
func lighten(module []byte) []byte {
	module = bytes.TrimSuffix(module, []byte("~Module signature appended~\n"))
	return bytes.ReplaceAll(module, []byte(".BTF\x00"), []byte(".btf\x00"))
}

func (c Config) bootModules() []string {
	modules := []string{"virtio_console"}
	if c.Route == MicroVM {
		modules = append(modules, "virtio_mmio")
	}
	if c.Debian {
		modules = append(modules, "9pnet_virtio", "9p", "overlay")
	}
	if c.DebianDisk != "" {
		modules = append(modules, "ahci", "sd_mod", "squashfs", "overlay")
	}
	if c.Keyboard {
		modules = append(modules, "evdev")
	}
	if !c.NoDriver {
		modules = append(modules, "virtio-gpu")
	}
	return modules
}

// appendArchive writes files as a "newc" cpio archive. The kernel unpacks one archive after another.
func appendArchive(w *bytes.Buffer, files map[string][]byte) {
	align := func() { w.Write(make([]byte, -w.Len()&3)) }
	entry := func(name string, mode int, data []byte) {
		align()
		w.WriteString("070701")
		// inode, mode, owner, group, links, time, size, four device numbers, name size, checksum
		for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
			fmt.Fprintf(w, "%08x", field)
		}
		w.WriteString(name + "\x00")
		align()
		w.Write(data)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for i := 1; i < len(name); i++ {
			if name[i] == '/' {
				entry(name[1:i], syscall.S_IFDIR|0o755, nil)
			}
		}
		entry(name[1:], syscall.S_IFREG|0o755, files[name])
	}
	entry("TRAILER!!!", 0, nil)
	align()
}
