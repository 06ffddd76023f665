package bench

import (
	"fmt"
	"math"
	"slices"
)

// Samples are measurements of one thing.
type Samples []float64

// Quantile returns the sample that a fraction q of all are no greater than. Of
// none it returns 0.
func (s Samples) Quantile(q float64) float64 {
	if len(s) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(s))[max(int(math.Ceil(q*float64(len(s))))-1, 0)]
}

// Figure sums up samples.
type Figure struct {
	Median float64 `json:"median"`
	// Spread is half the range between the quartiles, as a fraction of Median.
	Spread  float64 `json:"spread"`
	Samples int     `json:"samples"`
}

func (s Samples) figure() *Figure {
	f := &Figure{Median: s.Quantile(0.5), Samples: len(s)}
	if f.Median != 0 {
		f.Spread = math.Abs((s.Quantile(0.75) - s.Quantile(0.25)) / 2 / f.Median)
	}
	return f
}

// single is the figure of one value.
func single(value float64) *Figure { return Samples{value}.figure() }

// Rule says how a target is met.
type Rule string

// The rules. All but AtMost compare with a baseline.
const (
	RatioAtLeast Rule = "ratio-at-least"
	RatioAtMost  Rule = "ratio-at-most"
	ExcessAtMost Rule = "excess-at-most"
	AtMost       Rule = "at-most"
)

// Target is what a result should reach.
type Target struct {
	Rule  Rule    `json:"rule"`
	Limit float64 `json:"limit"`
	// Met is filled in by Run.
	Met bool `json:"met"`
}

func target(rule Rule, limit float64) *Target { return &Target{Rule: rule, Limit: limit} }

// Result is one line of the report.
type Result struct {
	Work string `json:"work"`
	Unit string `json:"unit"`
	// GPU names the one that both sides rendered on, if any.
	GPU string `json:"gpu,omitempty"`
	// Baseline and Target are nil where there is none.
	Nereid   *Figure `json:"nereid"`
	Baseline *Figure `json:"baseline,omitempty"`
	// Ratio is Nereid's median over the baseline's. Run fills it in.
	Ratio  float64 `json:"ratio,omitempty"`
	Target *Target `json:"target,omitempty"`
}

// Compare returns the result, judged, of a row that runs outside this package.
// The target may be nil.
func Compare(work, unit string, nereid, baseline Samples, t *Target) Result {
	r := Result{Work: work, Unit: unit, Nereid: nereid.figure(), Baseline: baseline.figure(), Target: t}
	r.judge()
	return r
}

func (r *Result) judge() {
	var baseline float64
	if r.Baseline != nil {
		baseline = r.Baseline.Median
	}
	if baseline != 0 {
		r.Ratio = r.Nereid.Median / baseline
	}
	if r.Target != nil {
		t := new(*r.Target) // other results may share it
		r.Target = t
		switch t.Rule {
		case RatioAtLeast:
			t.Met = r.Ratio >= t.Limit
		case RatioAtMost:
			t.Met = baseline != 0 && r.Ratio <= t.Limit
		case ExcessAtMost, AtMost:
			excess := r.Nereid.Median
			if t.Rule == ExcessAtMost {
				excess -= baseline
			}
			t.Met = excess <= t.Limit
		}
	}
}

// Outcome is what came of one row.
type Outcome struct {
	Row     string   `json:"row"`
	Results []Result `json:"results,omitempty"`
	Skipped string   `json:"skipped,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// Heading goes above the lines of outcomes.
var Heading = line("Work", "Unit", "Nereid", "Baseline", "Ratio", "Target")

func line(work, unit, nereid, baseline, ratio, target string) string {
	return fmt.Sprintf("%-46s %-10s %15s %15s %6s  %s\n", work, unit, nereid, baseline, ratio, target)
}

// String returns the outcome as lines of a table.
func (o Outcome) String() string {
	var text string
	for _, r := range o.Results {
		ratio := ""
		if r.Ratio != 0 {
			ratio = fmt.Sprintf("%.2f", r.Ratio)
		}
		text += line(r.Work, r.Unit, r.Nereid.text(), r.Baseline.text(), ratio, r.Target.text())
	}
	switch {
	case o.Skipped != "":
		text += fmt.Sprintf("%s: skipped: %s\n", o.Row, o.Skipped)
	case o.Error != "":
		text += o.Row + ": FAILED\n"
	}
	return text
}

func (f *Figure) text() string {
	if f == nil {
		return ""
	}
	text := fmt.Sprintf("%.3g", f.Median)
	if math.Abs(f.Median) >= 100 {
		text = fmt.Sprintf("%.0f", f.Median)
	}
	if f.Samples > 1 {
		text += fmt.Sprintf(" ±%.0f%%", 100*f.Spread)
	}
	return text
}

var ruleText = map[Rule]string{
	RatioAtLeast: "ratio at least %g", RatioAtMost: "ratio at most %g", ExcessAtMost: "at most %g more", AtMost: "at most %g",
}

func (t *Target) text() string {
	if t == nil {
		return ""
	}
	verdict := "MISSED: "
	if t.Met {
		verdict = "met: "
	}
	return verdict + fmt.Sprintf(ruleText[t.Rule], t.Limit)
}
