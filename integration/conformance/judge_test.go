package main

import "testing"

func TestVerdict(t *testing.T) {
	const (
		good    = "test_x: 9 checks, 0 failed\nended: exit status 0\n"
		skipped = "test_x: 0 checks, 0 failed\nended: exit status 0\n"
		one     = "test_x: 9 checks, 1 failed\nended: exit status 1\n"
		two     = "test_x: 9 checks, 2 failed\nended: exit status 1\n"
		atExit  = "test_x: 9 checks, 0 failed\nended: signal: segmentation fault\n"
		slow    = "ended: timeout\n"
	)
	for _, test := range []struct {
		name, direct, nereid string
		listed, died, bad    bool
	}{
		{name: "both clean", direct: good, nereid: good},
		{name: "fewer failures", direct: two, nereid: one},
		{name: "no baseline", direct: atExit, nereid: slow},
		{name: "a failure", direct: good, nereid: one, bad: true},
		{name: "more failures", direct: one, nereid: two, bad: true},
		{name: "crash after the result", direct: good, nereid: atExit, bad: true},
		{name: "timeout", direct: one, nereid: slow, bad: true},
		{name: "no device to test", direct: good, nereid: skipped, bad: true},
		{name: "listed", direct: one, nereid: two, listed: true},
		{name: "listed, but crashed", direct: one, nereid: atExit, listed: true, bad: true},
		{name: "device down", direct: atExit, nereid: atExit, listed: true, died: true, bad: true},
	} {
		r := row{Case: "test_x", Direct: parseLog(test.direct), Nereid: parseLog(test.nereid)}
		r.Nereid.deviceDied = test.died
		if test.listed {
			r.limit = "a limit"
		}
		if remark, bad := r.verdict(); bad != test.bad {
			t.Errorf("%s: the verdict is %q, and fails the run: %t", test.name, remark, bad)
		}
	}
}
