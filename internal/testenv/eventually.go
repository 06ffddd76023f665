package testenv

import (
	"time"
)

// Patience is how long a test waits for something that should happen at once. It is long because
// a busy machine must not fail a test, and a passing test never waits it out.
const Patience = time.Minute

// Failer is what testing.TB and a property test have in common.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Eventually waits until done reports true. It fails the test, saying what it was waiting for, if
// that takes longer than Patience.
func Eventually(tb Failer, what string, done func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 100 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v in vain for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
