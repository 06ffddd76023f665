package wine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// UserPrefix returns the prefix and the Wine that the variables WINEPREFIX and WINE name, or the defaults.
func UserPrefix() (Prefix, error) {
	command, err := exec.LookPath(cmp.Or(os.Getenv("WINE"), "wine"))
	if err != nil {
		return Prefix{}, fmt.Errorf(`cannot find Wine (%w); install it with "sudo apt install wine wine64", or set WINE to its path`, err)
	}
	dir := os.Getenv("WINEPREFIX")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return Prefix{}, fmt.Errorf("%w; set WINEPREFIX", err)
		}
		dir = filepath.Join(home, ".wine")
	}
	if strings.HasPrefix(dir, "~") {
		return Prefix{}, fmt.Errorf("WINEPREFIX is %q, and no shell has expanded the ~; write $HOME in its place", dir)
	}
	dir, err = filepath.Abs(dir)
	return Prefix{Dir: dir, Wine: command}, err
}

// Command returns a command that runs a program on Nereid's DLLs. Prepare must have put them in place.
func (p Prefix) Command(args ...string) *exec.Cmd {
	cmd := p.wine(args...)
	// Of two overrides for one DLL, Wine takes the later.
	order := os.Getenv("WINEDLLOVERRIDES") + ";" + strings.Join(replaced, ",") + "=n,b"
	cmd.Env = append(cmd.Env, "NEREID_WINE=1", "WINEDLLOVERRIDES="+strings.TrimPrefix(order, ";"))
	return cmd
}

func (p Prefix) wine(args ...string) *exec.Cmd {
	cmd := exec.Command(p.Wine, args...)
	// Debian's script asks for wine32 unless WINEDEBUG starts with -all. Errors still show.
	cmd.Env = append(os.Environ(), "WINEPREFIX="+p.Dir, "WINEDEBUG="+cmp.Or(os.Getenv("WINEDEBUG"), "-all,err+all"))
	return cmd
}

// tool runs one of Wine's own programs, and returns its output.
func (p Prefix) tool(args ...string) (string, error) {
	// The output goes to a file, since Wine's services would keep a pipe open for as long as they run.
	log, err := os.CreateTemp("", "nereid-wine")
	if err != nil {
		return "", err
	}
	defer func() { _, _ = log.Close(), os.Remove(log.Name()) }() // It has been read.
	cmd := p.wine(args...)
	cmd.Stdout, cmd.Stderr = log, log
	failure := cmd.Run()
	output, err := os.ReadFile(log.Name())
	if failure != nil {
		err = fmt.Errorf("%q failed in %s: %w\n%s", "wine "+strings.Join(args, " "), p.Dir, failure, bytes.TrimSpace(output))
	}
	return string(output), err
}

// create makes the prefix unless it exists, and checks that it is for 64-bit programs.
func (p Prefix) create() error {
	if _, err := os.Stat(p.system("kernel32.dll")); err != nil {
		fmt.Fprintf(os.Stderr, "nereid-wine: making the Wine prefix %s\n", p.Dir)
		if _, err := p.tool("wineboot", "--init"); err != nil {
			return err
		}
	}
	if is32Bit(p.system("kernel32.dll")) {
		return errors.New(p.Dir + " is a 32-bit prefix, and Nereid's DLLs are 64-bit; set WINEPREFIX to a new folder, and unset WINEARCH")
	}
	return nil
}

const overridesKey = `HKCU\Software\Wine\DllOverrides`

var overrideLine = regexp.MustCompile(`(?m)^ {4}(\S+) {4}REG_SZ {4}([^\r\n]*)`)

func (p Prefix) overrides() (overrides, error) {
	// The key may be missing, which would fail a query. Its parent is always there.
	output, err := p.tool("reg", "query", `HKCU\Software\Wine`, "/s")
	return parseOverrides(output), err
}

func parseOverrides(output string) overrides {
	_, output, _ = strings.Cut(output, `\Software\Wine\DllOverrides`+"\r\n")
	output, _, _ = strings.Cut(output, "\nHKEY_")
	found := overrides{}
	for _, line := range overrideLine.FindAllStringSubmatch(output, -1) {
		found[strings.ToLower(line[1])] = line[2]
	}
	return found
}

func (p Prefix) setOverride(name, order string) error {
	_, err := p.tool("reg", "add", overridesKey, "/v", name, "/d", order, "/f")
	return err
}

func (p Prefix) deleteOverride(name string) error {
	_, err := p.tool("reg", "delete", overridesKey, "/v", name, "/f")
	return err
}
