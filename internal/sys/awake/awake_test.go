package awake

import (
	"testing"
	"testing/synctest"
	"time"
)

func fired(passed <-chan struct{}) bool {
	synctest.Wait()
	select {
	case <-passed:
		return true
	default:
		return false
	}
}

func TestTimerLeavesOutLostTime(t *testing.T) {
	for name, lose := range map[string]func(*Clock){
		"nothing": func(*Clock) {},
		"a pause": func(c *Clock) {
			c.Pause()
			time.Sleep(time.Minute)
			c.Resume()
		},
		// A process that was stopped finds that its last reading is long ago.
		"a stop": func(c *Clock) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.read, c.omitted = c.read.Add(-time.Minute), c.omitted-time.Minute
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var c Clock
				start := c.Now()
				passed, _ := c.After(time.Second)
				time.Sleep(500 * time.Millisecond)
				synctest.Wait()
				lose(&c)
				time.Sleep(450 * time.Millisecond)
				if fired(passed) {
					t.Fatalf("the timer fired early, at %v", c.Now().Sub(start))
				}
				time.Sleep(200 * time.Millisecond)
				if !fired(passed) {
					t.Fatalf("the timer has not fired at %v", c.Now().Sub(start))
				}
			})
		})
	}
}

func TestStopAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		passed, timer := c.After(time.Second)
		if !timer.Stop() || timer.Stop() {
			t.Error("only the first Stop finds the timer pending")
		}
		start := c.Now()
		time.Sleep(time.Hour)
		if idle := c.Now().Sub(start); fired(passed) || idle != time.Hour {
			t.Fatalf("after an idle hour the clock has advanced by %v; fired: %v", idle, fired(passed))
		}
		timer.Reset(time.Second)
		time.Sleep(time.Second)
		if !fired(passed) {
			t.Error("the timer did not fire after Reset")
		}
	})
}
