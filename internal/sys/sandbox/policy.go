package sandbox

import (
	"bytes"
	"debug/elf"
	"io"
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// Policy lists the files and directory trees that a confined process may use.
// Paths that do not exist are passed over.
type Policy struct {
	// Read may be read and listed.
	Read []string
	// List may only be listed.
	List []string
	// Write may be read and written. In a directory, plain files and
	// directories may be made and removed.
	Write []string
	// Devices may be read, written and sent ioctls.
	Devices []string
	// Sockets may be sent to from a socket that the process holds already.
	Sockets []string
	// Programs may be run as children, which inherit the sandbox. With none,
	// the process can neither fork nor exec.
	Programs []string
}

const (
	readAccess    = llsyscall.AccessFSReadFile | llsyscall.AccessFSReadDir
	writeAccess   = readAccess | llsyscall.AccessFSWriteFile | llsyscall.AccessFSTruncate | directoryOnly
	deviceAccess  = llsyscall.AccessFSReadFile | llsyscall.AccessFSWriteFile | llsyscall.AccessFSIoctlDev
	programAccess = llsyscall.AccessFSReadFile | llsyscall.AccessFSExecute

	// directoryOnly are the rights that Landlock refuses on other files.
	directoryOnly = llsyscall.AccessFSReadDir | llsyscall.AccessFSMakeReg | llsyscall.AccessFSMakeDir |
		llsyscall.AccessFSRemoveFile | llsyscall.AccessFSRemoveDir
)

func (p Policy) enforce() error {
	var rules []landlock.Rule
	allow := func(access landlock.AccessFSSet, paths ...string) {
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil {
				continue
			}
			rights := access
			if !info.IsDir() {
				rights &^= directoryOnly
			}
			if rights != 0 {
				rules = append(rules, landlock.PathAccess(rights, path).IgnoreIfMissing())
			}
		}
	}
	allow(readAccess, p.Read...)
	allow(llsyscall.AccessFSReadDir, p.List...)
	allow(writeAccess, p.Write...)
	allow(deviceAccess, p.Devices...)
	allow(llsyscall.AccessFSResolveUnix, p.Sockets...)
	for _, program := range p.Programs {
		allow(programAccess, program, interpreter(program))
	}
	return landlock.V9.BestEffort().Restrict(rules...)
}

// interpreter returns the dynamic loader that the kernel runs for a program,
// or "" if it has none.
func interpreter(program string) string {
	f, err := elf.Open(program)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			return string(bytes.TrimRight(name, "\x00"))
		}
	}
	return ""
}
