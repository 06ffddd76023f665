package manpage

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestWrite(t *testing.T) {
	type flags struct {
		DryRun bool `help:".so \\ only"`
		Secret bool `hidden:""`
	}
	var cli struct {
		First  flags `cmd:"" help:"One."`
		Second flags `cmd:"" help:"Two."`
		Hidden flags `cmd:"" hidden:""`
	}
	var out strings.Builder
	if err := Write(&out, kong.Must(&cli).Model); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		".SS nereid ": 2,
		"\\&One.\n.TP\n.B \\&\\-\\-dry\\-run\n\\&.so \\e only\n": 1,
		"\\&Two.\n.PP\nAs above: \\fB\\-\\-\\&dry\\-run\\fR.\n":  1,
		"secret": 0,
	} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q occurs %d times, want %d, in\n%s", text, got, want, &out)
		}
	}
}
