package main

import (
	"testing"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/operator/settings"
)

func TestChildEndsWithItsQEMU(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	file := writeFile(t, t.TempDir()+"/conf", "keep-listening = on")
	c, err := newChild(settings.Device{Config: file}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	var serve serveCmd
	if _, err := kong.Must(&serve, settings.Switches).Parse(c.device.Argv[1:]); err != nil {
		t.Fatal(err)
	}
	if s, err := serve.Device.Resolve(); err != nil || s.KeepListening {
		t.Errorf("%q gives %+v, %v", c.device.Argv, s, err)
	}
}
