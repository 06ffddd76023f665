package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nereid-gpu/nereid/internal/lab/bench"
)

func init() { register("bench", "Measure Nereid against baselines on this host.", &benchCmd{}) }

type benchCmd struct {
	Rows        []string      `arg:"" optional:"" name:"row" help:"Benchmarks to run; all by default."`
	List        bool          `help:"List the benchmarks."`
	JSON        bool          `name:"json" help:"Print one JSON object for each benchmark."`
	Rounds      int           `default:"5" placeholder:"N" help:"Measure each side this many times (${default})."`
	Time        time.Duration `default:"500ms" placeholder:"DURATION" help:"Length of one measurement (${default})."`
	Stream      string        `placeholder:"FILE" help:"Raw Neptune commands for the decode benchmark."`
	Repeat      int           `placeholder:"N" help:"Decode the stream exactly N times and do no more, for an instruction counter."`
	GPU         string        `name:"gpu" placeholder:"NAME|UUID|NODE" help:"Host GPU to render on."`
	DXVK        string        `name:"dxvk" placeholder:"DIR" help:"Folder of the DXVK libraries."`
	Baseline    string        `placeholder:"PROGRAM" help:"The C program that calls DXVK; by default nereid-baseline, beside nereid."`
	QEMUBackEnd string        `name:"qemu-backend" default:"/usr/lib/qemu/vhost-user-gpu" placeholder:"PROGRAM" help:"QEMU's own back end (${default})."`
}

func (c *benchCmd) Run(ctx context.Context) error {
	if c.List {
		for _, name := range bench.Names() {
			fmt.Println(name)
		}
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	heading := bench.Heading
	var printing error
	err = bench.Run(ctx, bench.Options{
		Nereid: self, GPU: c.GPU, DXVK: c.DXVK, QEMUBackEnd: c.QEMUBackEnd,
		Baseline: cmp.Or(c.Baseline, filepath.Join(filepath.Dir(self), "nereid-baseline")),
		Stream:   c.Stream, Repeat: c.Repeat, Rounds: c.Rounds, Time: c.Time,
	}, c.Rows, func(o bench.Outcome) {
		if c.JSON {
			printing = json.NewEncoder(os.Stdout).Encode(o)
		} else {
			_, printing = fmt.Print(heading, o)
			heading = ""
		}
	})
	return errors.Join(err, printing)
}
