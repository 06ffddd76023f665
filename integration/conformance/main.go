// Command conformance runs each case of a test suite straight on the host's library and then
// through Nereid, and compares the results. "make conformance" runs it in the rig with Wine's
// Direct3D 11 tests on DXVK, and "make conformance-d3d12" with vkd3d's own tests on vkd3d.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

type options struct {
	suite, nereid, library, out string
	only, direct, name          string
	wireVersion, jobs, restored int
	timeout                     time.Duration
	reuse                       bool
	seed                        uint64
}

func main() {
	var o options
	flag.StringVar(&o.suite, "suite", "", "the suite's `program`")
	flag.StringVar(&o.direct, "direct", "", "the suite's `program` for the host's library, if that is another")
	flag.StringVar(&o.name, "name", "conformance", "the `name` of the report and of the logs' folder")
	flag.StringVar(&o.nereid, "nereid", "bin/nereid", "the device's `program`")
	flag.StringVar(&o.library, "library", "bin/guest", "the `folder` in which the guest library has DXVK's names")
	flag.StringVar(&o.out, "out", "out", "the `folder` for the report and the logs")
	flag.StringVar(&o.only, "run", "", "run only the cases that match this `regexp`")
	flag.IntVar(&o.wireVersion, "wire-version", 2, "the wire version, 1 or 2")
	flag.IntVar(&o.jobs, "jobs", runtime.NumCPU(), "how many cases run at once")
	flag.DurationVar(&o.timeout, "timeout", 2*time.Minute, "how long one run of a case may take")
	flag.BoolVar(&o.reuse, "reuse", false, "take the library's own results from the logs of an earlier run")
	flag.Uint64Var(&o.seed, "seed", 1, "picks the moments at which the library of package mover saves and restores")
	flag.IntVar(&o.restored, "restored", 0, "how many clean cases that library must have saved and restored")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func (o *options) run() error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is no flag; -run picks cases", flag.Arg(0))
	}
	only, err := regexp.Compile(o.only)
	if err != nil {
		return err
	}
	list, err := exec.Command(cmp.Or(o.direct, o.suite)).Output()
	if err != nil {
		return fmt.Errorf("list the cases: %w", err)
	}
	names := slices.DeleteFunc(strings.Fields(string(list)), func(name string) bool { return !strings.HasPrefix(name, "test_") || !only.MatchString(name) })
	if len(names) == 0 {
		return fmt.Errorf("no case matches %q", o.only)
	}

	fmt.Printf(rowFormat, "case", "direct", "nereid", "")
	rows := make([]row, len(names))
	var group errgroup.Group
	group.SetLimit(o.jobs)
	for i, name := range names {
		group.Go(func() (err error) {
			if rows[i], err = o.compare(name); err == nil {
				rows[i].print()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	report, err := json.MarshalIndent(rows, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(o.out, o.name+".json"), append(report, '\n'), 0o644), summarize(rows), countRestored(rows, o.restored))
}

func (o *options) compare(name string) (r row, err error) {
	r.Case, r.limit = name, exceptions[o.wireVersion][name]
	if o.direct != "" {
		r.limit = exceptions12[name]
	}
	if r.Direct, err = o.runDirect(name); err != nil {
		return r, err
	}
	r.Nereid, err = o.runThroughNereid(name)
	if r.Direct.outcome == failed && r.Nereid.restores > 0 {
		r.limit = cmp.Or(r.limit, exceptionsRestored[name])
	}
	return r, err
}
