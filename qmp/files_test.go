package qmp

import (
	"context"
	"image"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/nereid-gpu/nereid/internal/qapi"
)

// slowFiles takes no picture until it is told to.
type slowFiles struct {
	noFiles
	held  atomic.Int32
	ready chan struct{}
}

func (f *slowFiles) WritePNG(context.Context, string, func(io.Writer) error) error {
	f.held.Add(1)
	<-f.ready
	return nil
}

// litDevice has a picture on each output.
type litDevice struct{ target }

func (litDevice) Screendump(int) (*image.RGBA, error) {
	return image.NewRGBA(image.Rect(0, 0, 1, 1)), nil
}

func TestManyScreendumpsHoldFewPictures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 32
		files := &slowFiles{ready: make(chan struct{})}
		s := NewServer(Config{Files: files})
		s.dev = litDevice{}
		var wg sync.WaitGroup
		for range clients {
			wg.Go(func() {
				if _, err := newSession(s, nil).screendump(t.Context(), qapi.Screendump{Filename: "a.png"}); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		atOnce := files.held.Load()
		close(files.ready)
		wg.Wait()
		if atOnce != maxPictures || files.held.Load() != clients {
			t.Errorf("%d pictures were held at once, and %d were written", atOnce, files.held.Load())
		}
	})
}
