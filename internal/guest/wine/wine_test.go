package wine

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// program32 returns the headers of a 32-bit program. Unless dotNetFlags is 0 it is a .NET program.
func program32(tb testing.TB, dotNetFlags uint32) []byte {
	tb.Helper()
	const headerAt, sectionAt, address = 0x80, 0x200, 0x2000
	optional := pe.OptionalHeader32{Magic: 0x10b, NumberOfRvaAndSizes: 16}
	if dotNetFlags != 0 {
		optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].VirtualAddress = address
	}
	file := make([]byte, 2*sectionAt)
	copy(file, "MZ")
	file[0x3c] = headerAt
	_, err := binary.Encode(file[headerAt:], binary.LittleEndian, struct {
		Magic    [4]byte
		File     pe.FileHeader
		Optional pe.OptionalHeader32
		Section  pe.SectionHeader32
	}{
		[4]byte{'P', 'E'},
		pe.FileHeader{Machine: pe.IMAGE_FILE_MACHINE_I386, NumberOfSections: 1, SizeOfOptionalHeader: uint16(binary.Size(optional))},
		optional, pe.SectionHeader32{VirtualAddress: address, SizeOfRawData: sectionAt, PointerToRawData: sectionAt},
	})
	if err != nil {
		tb.Fatal(err)
	}
	binary.LittleEndian.PutUint32(file[sectionAt+16:], dotNetFlags)
	return file
}

func checkProgram(t *testing.T, content []byte) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "game.exe")
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
	_, err := Prefix{}.CheckProgram(path)
	return err
}

func TestOnlyProgramsThatRunAs32BitsAreRefused(t *testing.T) {
	for flags, refused := range map[uint32]bool{0: true, 1: false, 3: true} {
		if err := checkProgram(t, program32(t, flags)); (err != nil) != refused {
			t.Errorf("with the .NET flags %d, the answer is %v", flags, err)
		}
	}
}

func FuzzCheckProgram(f *testing.F) {
	f.Add(program32(f, 0))
	f.Add(program32(f, 1))
	f.Add([]byte("@echo off\r\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := checkProgram(t, content); err != nil && !bytes.Contains(content, []byte{0x0b, 0x01}) {
			t.Errorf("a file with no 32-bit header is refused: %v", err)
		}
	})
}

const registry = "\r\nHKEY_CURRENT_USER\\Software\\Wine\\Direct3D\r\n    dxgi    REG_SZ    no override\r\n\r\n" +
	"HKEY_CURRENT_USER\\Software\\Wine\\DllOverrides\r\n    D3D11    REG_SZ    native, builtin\r\n    d3d9    REG_SZ    \r\n\r\n" +
	"HKEY_CURRENT_USER\\Software\\Wine\\Fonts\r\n    d3d10core    REG_SZ    no override\r\n"

func TestOverridesComeFromTheirKeyAlone(t *testing.T) {
	if got, want := parseOverrides(registry), (overrides{"d3d11": "native, builtin", "d3d9": ""}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzOverrides(f *testing.F) {
	f.Add(registry)
	f.Fuzz(func(t *testing.T, output string) {
		for name, order := range parseOverrides(output) {
			if name == "" || strings.ContainsAny(name+order, "\r\n") || !strings.Contains(output, order) {
				t.Errorf("read %q = %q", name, order)
			}
		}
	})
}
