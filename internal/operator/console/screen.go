package console

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// Terminal control sequences (ECMA-48 and xterm).
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // alternate screen, no cursor, no wrapping
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
	controlC    = 3
)

// Screen shows views one over the other on a terminal, and one after the other elsewhere.
type Screen struct {
	saved *term.State
}

// OpenScreen takes over the terminal, if there is one and live is set. It calls quit when q is pressed.
func OpenScreen(live bool, quit func()) (*Screen, error) {
	in, out := int(os.Stdin.Fd()), int(os.Stdout.Fd())
	if !live || !term.IsTerminal(in) || !term.IsTerminal(out) || os.Getenv("TERM") == "dumb" {
		return &Screen{}, nil
	}
	saved, err := term.MakeRaw(in)
	if err != nil {
		return nil, err
	}
	// A read of a terminal cannot be cancelled; this one ends with the process.
	go func() {
		defer quit()
		for key := make([]byte, 1); key[0] != 'q' && key[0] != controlC; {
			if _, err := os.Stdin.Read(key); err != nil {
				return
			}
		}
	}()
	fmt.Print(enterScreen, home, "Measuring. Press q to quit.")
	return &Screen{saved}, nil
}

// Show prints a view.
func (s *Screen) Show(view string) error {
	if s.saved == nil {
		_, err := fmt.Println(view)
		return err
	}
	lines := strings.Split(view, "\n")
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 0 {
		lines = lines[:min(len(lines), height)]
	}
	_, err := fmt.Print(home, clearLine, strings.Join(lines, "\r\n"+clearLine), clearBelow)
	return err
}

// Close gives the terminal back as it was.
func (s *Screen) Close() error {
	if s.saved == nil {
		return nil
	}
	fmt.Print(leaveScreen)
	return term.Restore(int(os.Stdin.Fd()), s.saved)
}
