package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The outcomes of a run.
const (
	clean    = "clean"
	failed   = "failed"
	crashed  = "crashed"
	timedOut = "timeout"
)

const (
	endPrefix = "ended: "
	rowFormat = "%-50s %-12s %-12s %s\n"
)

// result is how one run of a case went. The outcome is empty if there was none.
type result struct {
	outcome          string
	checks, failures int
	// restores counts the saves and restores that the case went through.
	restores   int
	deviceDied bool
}

var (
	endLine    = regexp.MustCompile(`(?m)^` + endPrefix + `(.*)$`)
	resultLine = regexp.MustCompile(`(?m)^test_\S+: (\d+) checks, (\d+) failed$`)
)

func parseLog(text string) (r result) {
	end, counts := endLine.FindStringSubmatch(text), resultLine.FindStringSubmatch(text)
	if counts != nil {
		before, _, _ := strings.Cut(text, counts[0])
		r.restores = strings.Count(before, "mover: restored\n")
		r.checks, _ = strconv.Atoi(counts[1]) // both are digits
		r.failures, _ = strconv.Atoi(counts[2])
	}
	switch {
	case end == nil:
	case end[1] == timedOut:
		r.outcome = timedOut
	case counts != nil && r.failures == 0 && end[1] == "exit status 0":
		r.outcome = clean
	case counts != nil && r.failures > 0 && end[1] == "exit status 1":
		r.outcome = failed
	default:
		r.outcome = crashed
	}
	return r
}

// MarshalText gives the report the outcome alone.
func (r result) MarshalText() ([]byte, error) { return []byte(r.outcome), nil }

func (r result) String() string {
	if r.outcome == failed {
		return fmt.Sprintf("%s %d", failed, r.failures)
	}
	return r.outcome
}

func (r result) finished() bool { return r.outcome == clean || r.outcome == failed }

// row is one case's results.
type row struct {
	Case   string `json:"case"`
	Direct result `json:"direct"`
	Nereid result `json:"nereid"`
	// limit is set if the case is one of the exceptions.
	limit string
}

// worse reports whether Nereid did worse than the library alone. A case skips its
// checks if it cannot make a device, so having none is worse too.
func (r row) worse() bool {
	return r.Direct.finished() &&
		(!r.Nereid.finished() || r.Nereid.failures > r.Direct.failures || r.Nereid.checks == 0 && r.Direct.checks > 0)
}

// verdict returns a remark on the row, and whether it fails the whole run.
func (r row) verdict() (remark string, bad bool) {
	listed := r.limit != ""
	switch {
	case r.Nereid.deviceDied:
		return "TOOK THE DEVICE DOWN", true
	case r.worse() && listed && r.Nereid.finished():
		return "listed: " + r.limit, false
	case r.worse():
		return "WORSE", true
	case listed:
		return "listed, but no worse here", false
	case r.Nereid.finished() && r.Nereid.checks < r.Direct.checks:
		return fmt.Sprintf("makes %d of the %d checks", r.Nereid.checks, r.Direct.checks), false
	}
	return "", false
}

func (r row) print() {
	remark, _ := r.verdict()
	if r.Nereid.restores > 0 {
		remark = fmt.Sprintf("restores: %d  %s", r.Nereid.restores, remark)
	}
	fmt.Printf(rowFormat, r.Case, r.Direct, r.Nereid, remark)
}

// countRestored fails unless enough cases were clean with a save and a restore inside them.
func countRestored(rows []row, want int) error {
	var cases, restores int
	for _, r := range rows {
		if r.Nereid.outcome == clean && r.Nereid.restores > 0 {
			cases, restores = cases+1, restores+r.Nereid.restores
		}
	}
	if cases > 0 {
		fmt.Printf("%d cases are clean with saves and restores inside them, %d in all.\n", cases, restores)
	}
	if cases < want {
		return fmt.Errorf("only %d cases were saved and restored, not %d", cases, want)
	}
	return nil
}

func summarize(rows []row) error {
	var direct, both, listed int
	var bad []string
	for _, r := range rows {
		if _, isBad := r.verdict(); isBad {
			bad = append(bad, r.Case)
		} else if r.worse() {
			listed++
		}
		if r.Direct.outcome != clean {
			continue
		}
		direct++
		if r.Nereid.outcome == clean {
			both++
		}
	}
	fmt.Printf("\n%d of %d cases are clean straight on the library. Of those, %d are clean through Nereid. Listed differences: %d.\n",
		direct, len(rows), both, listed)
	if bad != nil {
		return fmt.Errorf("%d differences are not listed; see the logs of %v", len(bad), bad)
	}
	return nil
}
