package settings

import (
	"time"

	"github.com/alecthomas/kong"
)

// The commands in this file are run by nereid-lab. nereid parses their flags too, so that its help,
// completion and manual page cover them.

// Bench holds the flags of "nereid bench".
type Bench struct {
	Rows         []string      `arg:"" optional:"" name:"row" help:"Benchmarks to run; all by default."`
	List         bool          `help:"List the benchmarks."`
	JSON         bool          `name:"json" help:"Print one JSON object for each benchmark."`
	Rounds       int           `default:"5" placeholder:"N" help:"Measure each side this many times (${default})."`
	Time         time.Duration `default:"500ms" placeholder:"DURATION" help:"Length of one measurement (${default})."`
	Stream       string        `placeholder:"FILE" help:"Raw Neptune commands for the decode benchmark."`
	Repeat       int           `placeholder:"N" help:"Decode the stream exactly N times and do no more, for an instruction counter."`
	GPU          string        `name:"gpu" placeholder:"NAME|UUID|NODE" help:"Host GPU to render on."`
	DXVK         string        `name:"dxvk" placeholder:"DIR" help:"Folder of the DXVK libraries."`
	VKD3D        string        `name:"vkd3d" placeholder:"DIR" help:"Folder of vkd3d, for the Direct3D 12 benchmarks."`
	Baseline     string        `placeholder:"PROGRAM" help:"The C program that calls DXVK; by default nereid-baseline, beside nereid."`
	GuestLibrary string        `placeholder:"DIR" help:"Folder of the guest library; by default guest, beside nereid."`
	QEMUBackEnd  string        `name:"qemu-backend" default:"/usr/lib/qemu/vhost-user-gpu" placeholder:"PROGRAM" help:"QEMU's own back end (${default})."`
}

// Decode holds the flags of "nereid decode".
type Decode struct {
	WireVersion int    `enum:"1,2" default:"2" placeholder:"1|2" help:"Neptune wire version of a raw stream (${default}). A trace names its own."`
	File        string `arg:"" help:"The stream or trace; - is standard input."`
}

// Replay holds the flags of "nereid replay".
type Replay struct {
	Trace   string  `arg:"" type:"path" help:"A file that trace-start wrote."`
	Frames  string  `type:"path" placeholder:"DIR" help:"Write each frame into this folder as PNG."`
	Partial bool    `help:"Play a cut-off trace, such as that of a crash, as far as it goes."`
	Config  string  `placeholder:"FILE|none" help:"Read this configuration file instead of the usual ones."`
	GPU     string  `placeholder:"NAME|UUID|NODE" help:"Host GPU to render on."`
	DXVK    string  `placeholder:"DIR" help:"Folder of the DXVK libraries."`
	Sandbox *string `enum:"auto,require,off" placeholder:"auto|require|off" help:"Confine the renderer."`

	device Device
}

// AfterApply is called by kong once the command line has been parsed.
func (c *Replay) AfterApply(parsed *kong.Context) error {
	c.device.Config = c.Config
	return c.device.AfterApply(parsed)
}

// Resolve returns the settings of the configuration files with the command line on top.
func (c *Replay) Resolve() (*Settings, error) { return c.device.Resolve() }
