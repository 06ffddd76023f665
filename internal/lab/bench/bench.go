// Package bench measures Nereid against baselines. A row runs both in turn,
// several times over, so that a busy or drifting machine treats them alike.
//
// Each row lives in a file of its own and adds itself with register.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
)

// Options are the settings of a run.
type Options struct {
	// Nereid is the program to measure.
	Nereid string
	// GPU, DXVK and VKD3D are the device's flags of those names.
	GPU, DXVK, VKD3D string
	// Baseline is the C program that calls DXVK, and QEMUBackEnd is QEMU's own
	// vhost-user-gpu. A row whose baseline is missing is skipped. The programs for Direct3D 12
	// have Baseline's name, with "12" and "12-guest" after it.
	Baseline, QEMUBackEnd string
	// GuestLibrary is a folder in which the guest library has the names of DXVK's.
	GuestLibrary string
	// Stream is the file of commands that the decode row reads. If Repeat is not
	// 0, that row decodes it so many times and does nothing else.
	Stream string
	Repeat int
	// Each side of a row is measured Rounds times, for about Time each.
	Rounds int
	Time   time.Duration
}

// A row is one kind of work.
type row struct {
	order int // its place in the report
	name  string
	run   func(ctx context.Context, o *Options) ([]Result, error)
}

var rows []row

func register(order int, name string, run func(context.Context, *Options) ([]Result, error)) {
	rows = append(rows, row{order, name, run})
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.order, b.order) })
}

// Names lists the rows.
func Names() []string {
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r.name
	}
	return names
}

// skip is the error of a row that cannot run here. It says what is missing.
type skip string

func (s skip) Error() string { return string(s) }

// Run runs the named rows, or all if there are none, and calls done after each.
// A row that fails does not stop the others, and a missed target is no failure.
func Run(ctx context.Context, o Options, names []string, done func(Outcome)) error {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return fmt.Errorf("there is no benchmark %q; choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	if o.Rounds < 1 || o.Time <= 0 || o.Repeat < 0 {
		return errors.New("--rounds, --time and --repeat must be above zero")
	}
	var failures error
	for _, r := range rows {
		if len(names) > 0 && !slices.Contains(names, r.name) {
			continue
		}
		results, err := r.run(ctx, &o)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		outcome := Outcome{Row: r.name, Results: results}
		if why, skipped := errors.AsType[skip](err); skipped {
			outcome.Skipped = string(why)
		} else if err != nil {
			outcome.Error = err.Error()
			failures = errors.Join(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		for i := range results {
			results[i].judge()
		}
		done(outcome)
	}
	return failures
}

// launch starts a device with its default settings, sandbox included, and
// attaches to it.
func (o *Options) launch(ctx context.Context, options frontend.Options, flags ...string) (*frontend.Machine, error) {
	return frontend.Launch(ctx, o.device(ctx, flags...), options)
}

func (o *Options) device(ctx context.Context, flags ...string) *exec.Cmd {
	return exec.CommandContext(ctx, o.Nereid, append([]string{"--config=none", "--gpu=" + o.GPU, "--dxvk=" + o.DXVK, "--vkd3d=" + o.VKD3D}, flags...)...)
}

// alternate calls each side in turn, Rounds times, after a round of warming up
// for which it passes false. The side that goes first changes every round.
func (o *Options) alternate(sides ...func(counts bool) error) error {
	for round := range o.Rounds + 1 {
		for i := range sides {
			if err := sides[(i+round)%len(sides)](round > 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// into makes a side for alternate from a measurement of one number.
func into(samples *Samples, measure func() (float64, error)) func(bool) error {
	return func(counts bool) error {
		value, err := measure()
		if counts {
			*samples = append(*samples, value)
		}
		return err
	}
}
