package console

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/qmp"
)

// sampleTimeout keeps one stopped device from freezing the view of the others.
const sampleTimeout = 5 * time.Second

var errSlow = errors.New("the device does not answer")

// A sample is the state of one device at one time, or why that is not known.
type sample struct {
	machine.Running
	err error

	at       time.Time
	device   qapi.Device
	stats    qapi.Stats
	contexts []qapi.Context
}

func (s *sample) take(ctx context.Context, c *qmp.Client) (err error) {
	if s.device, err = Call[qapi.Device](ctx, c, "query-device", qapi.None{}); err != nil {
		return err
	}
	if s.stats, err = Call[qapi.Stats](ctx, c, "query-stats", qapi.None{}); err != nil {
		return err
	}
	s.at = time.Now()
	s.contexts, err = Contexts(ctx, c)
	return err
}

// Top shows what one device's contexts did in each interval, count times or, if that is 0, until
// ctx ends. It fails if the device ends.
func Top(ctx context.Context, c *qmp.Client, interval time.Duration, count int, show func(view string) error) error {
	return watch(ctx, interval, count, show, func() ([]sample, error) {
		var s sample
		err := s.take(ctx, c)
		return []sample{s}, err
	})
}

// TopAll is Top for all the devices that list returns, which may come and go.
func TopAll(ctx context.Context, list func() []machine.Running, interval time.Duration, count int, show func(view string) error) error {
	return watch(ctx, interval, count, show, func() ([]sample, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, sampleTimeout, errSlow)
		defer cancel()
		running := list()
		samples := make([]sample, len(running))
		var wg sync.WaitGroup
		for i := range samples {
			wg.Go(func() {
				s := &samples[i]
				s.Running = running[i]
				var c *qmp.Client
				if c, s.err = Dial(ctx, s.Socket, false); s.err == nil {
					s.err = s.take(ctx, c)
					_ = c.Close()
				}
			})
		}
		wg.Wait()
		return samples, nil
	})
}

func watch(ctx context.Context, interval time.Duration, count int, show func(view string) error, take func() ([]sample, error)) error {
	before, err := take()
	for shown := 0; err == nil && (count == 0 || shown < count); shown++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		var now []sample
		if now, err = take(); err == nil && ctx.Err() == nil {
			err = show(view(before, now))
		}
		before = now
	}
	if ctx.Err() == nil {
		return err
	}
	return nil
}
