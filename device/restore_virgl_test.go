package device

import (
	"bytes"
	"testing"
)

func TestAnUpdatedOpenGLDriverLacksNothing(t *testing.T) {
	told := bytes.Repeat([]byte{2, 0, 0, 0}, 300)
	for name, c := range map[string]struct {
		at    int
		value byte
		lacks bool
	}{
		"another name": {700, 1, false}, "less video memory": {692, 0, false},
		"a further format": {8, 3, false}, "another format": {8, 4, true},
		"a higher limit": {264, 4, false}, "a lower limit": {264, 1, true},
	} {
		now := bytes.Clone(told)
		if now[c.at] = c.value; virglLacks(told, now) != c.lacks {
			t.Errorf("%s: want lacks = %t", name, c.lacks)
		}
	}
	if !virglLacks(told, told[:400]) || virglLacks(told[:400], told) {
		t.Error("only a shorter capset lacks something")
	}
}
