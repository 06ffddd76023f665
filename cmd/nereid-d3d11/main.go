// Command nereid-d3d11 is Nereid's Direct3D 11 renderer. The device starts one
// for each Neptune context; it is not run by hand.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/render/d3d11"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/version"
	"github.com/nereid-gpu/nereid/renderer"
)

type flags struct {
	WireVersion int              `enum:"1,2" default:"2" help:"Neptune wire version to speak: 1 or 2."`
	GPU         string           `placeholder:"NAME|UUID|NODE" help:"Host GPU to render on."`
	Library     string           `placeholder:"DIR" help:"Folder that holds DXVK's libraries."`
	ShaderCache string           `placeholder:"DIR" help:"Folder for compiled shaders. Without it none are kept."`
	Game        string           `placeholder:"NAME.exe" help:"Program that Triton's contexts are taken for."`
	LogLevel    slog.Level       `default:"info" help:"Least level to log: debug, info, warn or error."`
	Replay      bool             `hidden:""`
	Version     kong.VersionFlag `help:"Print the version."`
}

func main() {
	var f flags
	kong.Parse(&f, kong.Name("nereid-d3d11"), kong.Vars{"version": "nereid-d3d11 " + version.String()},
		kong.Description("Nereid's Direct3D 11 renderer. nereid starts it; it is not run by hand."))
	if err := run(f); err != nil {
		// The device has shown the user a refusal already.
		if _, told := errors.AsType[refusal](err); !told {
			fmt.Fprintln(os.Stderr, "nereid-d3d11:", err)
		}
		os.Exit(1)
	}
}

// tritonsName is that of every context in a Windows guest.
const tritonsName = "neptune-win32"

// refusal is a failure to load the library.
type refusal struct{ error }

func run(f flags) error {
	conn, err := renderer.Inherited()
	if err != nil {
		return err
	}
	return executor.Serve(conn, executor.Options{
		WireVersion: f.WireVersion,
		Replay:      f.Replay,
		Log:         slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: f.LogLevel, ReplaceAttr: dropTime})),
		Backends: []executor.Backend{d3d11.New(func(program string) (*dxvk.Library, error) {
			if program == tritonsName && f.Game != "" {
				program = f.Game
			}
			library, err := dxvk.Open(dxvk.Options{Dir: f.Library, GPU: f.GPU, ShaderCache: f.ShaderCache, Program: program})
			if err != nil {
				return nil, refusal{err}
			}
			return library, nil
		})},
	})
}

// dropTime leaves the time to the device, which logs each line again.
func dropTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}
