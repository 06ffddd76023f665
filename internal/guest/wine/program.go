package wine

import (
	"debug/pe"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// is32Bit reports whether a file is a Windows program or DLL that runs as a 32-bit process.
func is32Bit(path string) bool {
	file, err := pe.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	header, ok := file.OptionalHeader.(*pe.OptionalHeader32)
	return ok && !isForAnyProcessor(file, header.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].VirtualAddress)
}

// isForAnyProcessor recognizes a .NET program that has a 32-bit header and yet runs as a 64-bit process.
// at is the address of its IMAGE_COR20_HEADER.
func isForAnyProcessor(file *pe.File, at uint32) bool {
	const flagsOffset, onlyIL, needs32Bits = 16, 1, 2
	for _, section := range file.Sections {
		if at != 0 && at-section.VirtualAddress < section.Size {
			var flags [4]byte
			_, err := section.ReadAt(flags[:], int64(at-section.VirtualAddress)+flagsOffset)
			return err == nil && binary.LittleEndian.Uint32(flags[:])&(onlyIL|needs32Bits) == onlyIL
		}
	}
	return false
}

// CheckProgram returns an error if a program cannot use the DLLs, and a warning for each file that
// would be loaded in place of one. A program that only Wine can find, by its own search, passes.
func (p Prefix) CheckProgram(program string) (warnings []string, err error) {
	path := p.unixPath(program)
	if _, err := os.Stat(path); err != nil {
		if _, missing := os.Stat(path + ".exe"); missing == nil {
			path += ".exe"
		} else if strings.Contains(program, "/") {
			return nil, err
		} else {
			return nil, nil
		}
	}
	if is32Bit(path) {
		return nil, fmt.Errorf("%s is a 32-bit program, and Nereid's DLLs are 64-bit; run its 64-bit version if it has one, "+
			`or, for an installer or a launcher of a 64-bit program, run "nereid-wine --install" and then start it with wine`, program)
	}
	neighbours, _ := os.ReadDir(filepath.Dir(path)) // Wine could not find them either.
	for _, entry := range neighbours {
		name, isDLL := strings.CutSuffix(strings.ToLower(entry.Name()), ".dll")
		if file := filepath.Join(filepath.Dir(path), entry.Name()); isDLL && slices.Contains(replaced, name) && !isOurs(file) {
			warnings = append(warnings, fmt.Sprintf("%s will be loaded in place of Nereid's %s.dll; "+
				"move it away, unless it is an add-on such as ReShade that passes calls on", file, name))
		}
	}
	return warnings, nil
}

// unixPath turns a path such as C:\Games\game.exe into one under the prefix, and leaves any other alone.
func (p Prefix) unixPath(program string) string {
	if drive, rest, ok := strings.Cut(program, `:\`); ok && len(drive) == 1 {
		return filepath.Join(p.Dir, "dosdevices", strings.ToLower(drive)+":", strings.ReplaceAll(rest, `\`, "/"))
	}
	return program
}
