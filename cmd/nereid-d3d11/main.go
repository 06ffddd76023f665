// Command nereid-d3d11 is Nereid's renderer of Direct3D 11 and 12. The device starts one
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
	"github.com/nereid-gpu/nereid/internal/render/d3d12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/version"
	"github.com/nereid-gpu/nereid/renderer"
)

type flags struct {
	WireVersion int              `enum:"1,2" default:"2" help:"Neptune wire version to speak: 1 or 2."`
	GPU         string           `placeholder:"NAME|UUID|NODE" help:"Host GPU to render on."`
	Library     string           `placeholder:"DIR" help:"Folder that holds DXVK's libraries."`
	VKD3D       string           `name:"vkd3d" placeholder:"DIR" help:"Folder that holds vkd3d or vkd3d-proton, or 'off'."`
	Packaged    string           `placeholder:"DIR" help:"Folder of the vkd3d to use if vkd3d-proton is not installed."`
	ShaderCache string           `placeholder:"DIR" help:"Folder for compiled shaders. Without it none are kept."`
	Game        string           `placeholder:"NAME.exe" help:"Program that Triton's contexts are taken for."`
	LogLevel    slog.Level       `default:"info" help:"Least level to log: debug, info, warn or error."`
	Replay      bool             `hidden:""`
	Version     kong.VersionFlag `help:"Print the version."`
}

func main() {
	var f flags
	kong.Parse(&f, kong.Name("nereid-d3d11"), kong.Vars{"version": "nereid-d3d11 " + version.String()},
		kong.Description("Nereid's renderer of Direct3D 11 and 12. nereid starts it; it is not run by hand."))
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
	if err := vkd3d.Configure(); err != nil {
		return err
	}
	first := d3d11.New(func(program string) (*dxvk.Library, error) {
		if program == tritonsName && f.Game != "" {
			program = f.Game
		}
		library, err := dxvk.Open(dxvk.Options{Dir: f.Library, GPU: f.GPU, ShaderCache: f.ShaderCache, Program: program})
		if err != nil {
			return nil, refusal{err}
		}
		return library, nil
	})
	second := d3d12.New(func() (*vkd3d.Library, error) {
		if f.VKD3D == "off" || f.WireVersion == 1 {
			return nil, errors.New("it is turned off, by --vkd3d or by wire version 1")
		}
		loader, gpu, err := first.Vulkan()
		if err != nil {
			return nil, err
		}
		return vkd3d.Open(vkd3d.Options{Dir: f.VKD3D, Packaged: f.Packaged, Loader: loader, GPU: gpu})
	})
	return executor.Serve(conn, executor.Options{
		WireVersion: f.WireVersion,
		Replay:      f.Replay,
		Log:         slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: f.LogLevel, ReplaceAttr: dropTime})),
		Backends:    []executor.Backend{first, second},
	})
}

// dropTime leaves the time to the device, which logs each line again.
func dropTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}
