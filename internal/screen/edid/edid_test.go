package edid_test

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"testing"

	"github.com/nereid-gpu/nereid/internal/screen/edid"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const windowsLimit = 4 << 20

var modeLine = regexp.MustCompile(`(?m)(\d+)x(\d+) +([\d.]+) Hz`)

// TestEDIDDecodeAccepts has edid-decode judge the bytes and say what they offer.
func TestEDIDDecodeAccepts(t *testing.T) {
	for _, c := range []struct {
		edid.Options
		preferred string
		rate      float64
	}{
		{edid.Options{MaxPixels: windowsLimit}, "1280x800", 60},
		{edid.Options{Width: 1923, Height: 1077, MaxPixels: windowsLimit, Serial: 2}, "1923x1077", 60},
		{edid.Options{Width: 3840, Height: 2160, MaxPixels: windowsLimit}, "2728x1534", 60},
		{edid.Options{Width: 2560, Height: 1600, RefreshRate: 240, MaxPixels: windowsLimit}, "2560x1600", 240},
		{edid.Options{Width: 1920, Height: 1080, RefreshRate: 144}, "1920x1080", 144},
		{edid.Options{Width: 7680, Height: 4320}, "7680x4320", 60},
		{edid.Options{Width: 100, Height: 100, RefreshRate: 24}, "640x400", 24},
	} {
		t.Run(fmt.Sprintf("%dx%d at %d", c.Width, c.Height, c.RefreshRate), func(t *testing.T) {
			data := edid.Generate(c.Options)
			cmd := testenv.Command(t, "edid-decode", "--check")
			cmd.Stdin = bytes.NewReader(data)
			out, err := cmd.CombinedOutput()
			if err != nil || !bytes.Contains(out, []byte("EDID conformity: PASS")) || len(data) > 256 {
				t.Fatalf("%d bytes: %v\n%s", len(data), err, out)
			}
			found, largest := false, 0
			for _, m := range modeLine.FindAllStringSubmatch(string(out), -1) {
				w, _ := strconv.Atoi(m[1])
				h, _ := strconv.Atoi(m[2])
				rate, _ := strconv.ParseFloat(m[3], 64)
				found = found || m[1]+"x"+m[2] == c.preferred && math.Abs(rate-c.rate) < 0.05
				largest = max(largest, w*h)
			}
			if !found || (largest > windowsLimit) != (c.MaxPixels == 0) {
				t.Errorf("want %s at %v Hz, and large modes only without a limit:\n%s", c.preferred, c.rate, out)
			}
		})
	}
}

func FuzzGenerate(f *testing.F) {
	f.Add(1280, 800, 60, windowsLimit)
	f.Add(math.MaxInt, 1, 1000, 1)
	f.Add(-1, math.MaxInt, 1, -5)
	f.Fuzz(func(t *testing.T, width, height, rate, limit int) {
		data := edid.Generate(edid.Options{Width: width, Height: height, RefreshRate: rate, MaxPixels: limit})
		var sum byte
		for _, b := range data {
			sum += b
		}
		if sum != 0 || len(data) != 128*(1+int(data[126])) {
			t.Fatalf("%d bytes add up to %d", len(data), sum)
		}
	})
}
