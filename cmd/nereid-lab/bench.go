package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nereid-gpu/nereid/internal/lab/bench"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
)

type benchCmd struct{ settings.Bench }

func (c *benchCmd) Run(ctx context.Context, app *cli) error {
	if c.List {
		for _, name := range bench.Names() {
			fmt.Println(name)
		}
		return nil
	}
	heading := bench.Heading
	var printing error
	err := bench.Run(ctx, bench.Options{
		Nereid: app.Nereid, GPU: c.GPU, DXVK: c.DXVK, VKD3D: c.VKD3D, QEMUBackEnd: c.QEMUBackEnd,
		Baseline:     cmp.Or(c.Baseline, filepath.Join(filepath.Dir(app.Nereid), "nereid-baseline")),
		GuestLibrary: cmp.Or(c.GuestLibrary, filepath.Join(filepath.Dir(app.Nereid), "guest")),
		Stream:       c.Stream, Repeat: c.Repeat, Rounds: c.Rounds, Time: c.Time,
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
