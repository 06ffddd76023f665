// Flips owns the guest's virtio-gpu device, as the Windows driver does, and shows
// 1080p frames while it times the replies to small commands, which come by INTx.
//
// Each line of standard input gives a duration, and the least time between two
// frames. The answer is a line with "flipped", the number of frames, and the
// median and the 99th percentile of the reply times in microseconds.
//
// With the argument "solid", it flips between a red and a blue frame until it is killed.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/frontend/pci"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "flips:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	device, err := pci.Open(24 << 20)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	driver, err := frontend.NewDriver(device, frontend.DriverOptions{Windows: true})
	if err != nil {
		return err
	}
	if slices.Contains(os.Args[1:], "solid") {
		return flipSolids(ctx, driver)
	}
	surface, err := driver.NewSurface(ctx, 1920, 1080)
	if err != nil {
		return err
	}
	for i := range surface.Pixels {
		surface.Pixels[i] = byte(i)
	}
	fmt.Println("ready")
	for {
		var length, period time.Duration
		if _, err := fmt.Scanln(&length, &period); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := flip(ctx, driver, surface, time.Now().Add(length), period); err != nil {
			return err
		}
	}
}

func flipSolids(ctx context.Context, driver *frontend.Driver) (err error) {
	var frames [2]*frontend.Surface
	for i, colour := range []uint32{0xff0000, 0x0000ff} {
		if frames[i], err = driver.NewSolid(ctx, 1920, 1080, colour); err != nil {
			return err
		}
	}
	fmt.Println("ready")
	for i := 0; err == nil; i++ {
		err = frames[i%2].Flip(ctx, 0)
		time.Sleep(15 * time.Millisecond)
	}
	return err
}

func flip(ctx context.Context, driver *frontend.Driver, surface *frontend.Surface, end time.Time, period time.Duration) error {
	var group errgroup.Group
	frames := 0
	group.Go(func() error {
		for next := time.Now(); time.Now().Before(end); frames++ {
			surface.Scribble()
			if err := surface.Present(ctx); err != nil {
				return err
			}
			next = next.Add(period)
			time.Sleep(time.Until(next))
		}
		return nil
	})
	var replies []time.Duration
	group.Go(func() error {
		small := surface.Transfer(virtiogpu.Rect{Width: 4, Height: 4})
		for more := true; more; more = time.Now().Before(end) {
			start := time.Now()
			if err := driver.Do(ctx, small); err != nil {
				return err
			}
			replies = append(replies, time.Since(start))
			time.Sleep(3 * time.Millisecond)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	slices.Sort(replies)
	fmt.Println("flipped", frames, replies[len(replies)/2].Microseconds(), replies[len(replies)*99/100].Microseconds())
	return nil
}
