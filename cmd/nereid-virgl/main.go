// Nereid-virgl is Nereid's renderer for OpenGL and Vulkan guests. The device
// starts it when it is given --virgl or --venus.
package main

import (
	"log"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/render/virgl"
	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

var flags struct {
	Virgl      bool   `help:"Serve OpenGL (capsets 1 and 2)."`
	Venus      bool   `help:"Serve Vulkan (capset 4)."`
	Library    string `help:"The virglrenderer library." default:"libvirglrenderer.so.1" env:"NEREID_VIRGL_LIBRARY"`
	RenderNode string `help:"The GPU for OpenGL." placeholder:"PATH"`
}

func main() {
	cli := kong.Parse(&flags, kong.Description("Nereid's renderer for OpenGL and Vulkan. The nereid program starts it."))
	if !flags.Virgl && !flags.Venus {
		cli.Fatalf("nothing to serve; give --virgl, --venus or both")
	}
	log.SetFlags(0)
	conn, err := renderer.Inherited()
	cli.FatalIfErrorf(err)
	cli.FatalIfErrorf(virgl.Serve(conn, library.Options{
		Path: flags.Library, Virgl: flags.Virgl, Venus: flags.Venus, RenderNode: flags.RenderNode,
	}))
}
