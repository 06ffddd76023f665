package check_test

import (
	"slices"
	"testing"
)

func TestShaderRegistersAndCalls(t *testing.T) {
	const ret, temp, label, body, constant, huge = 1<<24 | 62, 0x1000f2, 0x10a000, 0x111000, 0x208e46, 1<<32 - 16
	move := func(operands ...uint32) []uint32 {
		return append([]uint32{uint32(len(operands)+1)<<24 | 54}, operands...)
	}
	call := func(n uint32) []uint32 { return []uint32{3<<24 | 4, label, n} }
	define := func(kind, n uint32, code ...[]uint32) []uint32 {
		return slices.Concat([]uint32{3<<24 | 44, kind, n}, slices.Concat(code...), []uint32{ret})
	}
	chain := func(length uint32, calls int) (code []uint32) {
		code = append(call(0), ret)
		for n := range length {
			code = append(code, define(label, n, slices.Repeat(call(n+1), calls))...)
		}
		return append(code, define(label, length)...)
	}
	class := []uint32{2<<24 | 144, 7, 4<<24 | 145, 0, 1, 7, 5<<24 | 146, 0, 1, 1<<16 | 1, 0}
	method := []uint32{5<<24 | 120, 0, 0x213000, 0, 0}
	for name, test := range map[string]struct {
		code []uint32
		want bool
	}{
		"the last temporary":           {move(temp, 4095, temp, 0), true},
		"a huge destination":           {move(temp, huge, temp, 0), false},
		"a huge source":                {move(temp, 0, temp, huge), false},
		"a huge number as a value":     {move(temp, 0, 0x4002, huge, huge, huge, huge), true},
		"a huge register after one":    {move(0x4001, huge, temp, huge), false},
		"a huge register in an index":  {move(temp, 0, constant|2<<25, 0, temp, huge), false},
		"a negative offset":            {move(temp, 0, constant|3<<25, 0, huge, temp, 1), true},
		"a huge constant buffer":       {move(temp, 0, constant, huge, 0), false},
		"a huge input":                 {[]uint32{3<<24 | 95, 0x1010f2, huge}, false},
		"a subroutine":                 {chain(3, 2), true},
		"one that calls itself":        {define(label, 0, call(0)), false},
		"one that may call itself":     {define(label, 0, []uint32{5<<24 | 5, temp, 0, label, 0}), false},
		"two that call each other":     {append(define(label, 0, call(1)), define(label, 1, call(0))...), false},
		"a billion calls in 30 levels": {chain(30, 2), false},
		"a method":                     {slices.Concat(class, method, []uint32{ret}, define(body, 7)), true},
		"a method that calls itself":   {slices.Concat(class, method, []uint32{ret}, define(body, 7, method)), false},
	} {
		if accepted(shader(test.code...)) != test.want {
			t.Errorf("%s: accepted is %t", name, !test.want)
		}
	}
}
