package bench

import (
	"slices"
	"strings"
	"testing"
)

func TestFigure(t *testing.T) {
	got := *Samples{12, 100, 10, 8, 9}.figure()
	if want := (Figure{Median: 10, Spread: 0.15, Samples: 5}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTargets(t *testing.T) {
	for _, c := range []struct {
		rule  Rule
		limit float64
		want  string
	}{
		{RatioAtLeast, 1.5, "1.50  met"}, {RatioAtLeast, 1.6, "1.50  MISSED"},
		{RatioAtMost, 1.5, "met"}, {RatioAtMost, 1.4, "MISSED"},
		{ExcessAtMost, 10, "met"}, {ExcessAtMost, 9, "MISSED"},
		{AtMost, 30, "met"}, {AtMost, 29, "MISSED"},
	} {
		r := Result{Nereid: single(30), Baseline: single(20), Target: target(c.rule, c.limit)}
		r.judge()
		if text := (Outcome{Results: []Result{r}}).String(); !strings.Contains(text, c.want) {
			t.Errorf("30 against 20, %s %g: no %q in %q", c.rule, c.limit, c.want, text)
		}
	}
}

func TestSidesTakeTurnsAfterWarmingUp(t *testing.T) {
	var clock float64
	tick := func() (float64, error) { clock++; return clock, nil }
	var a, b Samples
	if err := (&Options{Rounds: 2}).alternate(into(&a, tick), into(&b, tick)); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(a, Samples{4, 5}) || !slices.Equal(b, Samples{3, 6}) {
		t.Errorf("the sides ran at %v and %v", a, b)
	}
}
