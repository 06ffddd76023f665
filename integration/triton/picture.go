package triton

import (
	"fmt"
	"image"
	"image/color"
)

// A Picture gives the colour of each pixel by arithmetic alone.
type Picture struct {
	Size image.Point
	at   func(x, y int) color.RGBA
}

func pattern(size image.Point, seed int) Picture {
	return Picture{size, func(x, y int) color.RGBA {
		return color.RGBA{uint8(x + 40*seed), uint8(y + x>>8 + 7*seed), uint8(x*y>>4 + y>>8 + seed), 0xff}
	}}
}

func solid(size image.Point, c color.RGBA) Picture {
	return Picture{size, func(int, int) color.RGBA { return c }}
}

// with returns p with rectangles of top laid over it, moved by shift.
func (p Picture) with(top Picture, shift image.Point, parts ...image.Rectangle) Picture {
	var box image.Rectangle
	for _, r := range parts {
		box = box.Union(r)
	}
	return Picture{p.Size, func(x, y int) color.RGBA {
		if from := image.Pt(x, y).Sub(shift); from.In(box) {
			for _, r := range parts {
				if from.In(r) {
					return top.at(from.X, from.Y)
				}
			}
		}
		return p.at(x, y)
	}}
}

func (p Picture) bounds() image.Rectangle { return image.Rectangle{Max: p.Size} }

// drawBGRA fills pix with the picture.
func (p Picture) drawBGRA(pix []byte) []byte {
	for y := range p.Size.Y {
		for x := range p.Size.X {
			c, to := p.at(x, y), pix[4*(y*p.Size.X+x):][:4]
			to[0], to[1], to[2], to[3] = c.B, c.G, c.R, c.A
		}
	}
	return pix
}

// Check returns an error unless img has exactly the picture's colours.
func (p Picture) Check(img *image.RGBA) error {
	if img.Rect.Size() != p.Size {
		return fmt.Errorf("the picture is %v, not %v", img.Rect.Size(), p.Size)
	}
	return p.checkPixels(img.Pix, img.Stride, 0, 2)
}

// checkPixels compares rows whose red and blue bytes are at the given places.
func (p Picture) checkPixels(pix []byte, stride, red, blue int) error {
	for y := range p.Size.Y {
		for x := range p.Size.X {
			b := pix[y*stride+4*x:][:4]
			if got, want := (color.RGBA{b[red], b[1], b[blue], 0xff}), p.at(x, y); got != want {
				return fmt.Errorf("pixel (%d,%d) is %v, not %v", x, y, got, want)
			}
		}
	}
	return nil
}

// What is drawn, and where.
var (
	screenSize, laterSize = image.Pt(1280, 800), image.Pt(1024, 768)
	windowSize            = image.Pt(300, 200)

	wallpaper, redrawn = pattern(screenSize, 1), pattern(screenSize, 2)
	content            = pattern(windowSize, 3)
	caption            = image.Rect(10, 5, 200, 30) // what GDI draws into the window
	windowAt           = image.Pt(700, 450)
	cutOut             = image.Rect(0, 100, 500, 400) // of a flipped frame, onto the desktop
)

// dirtyRects are enough for a submit of several pages.
func dirtyRects() (rects []image.Rectangle) {
	for i := range 150 {
		rects = append(rects, image.Rect(0, 0, 5+i%7, 9).Add(image.Pt(31+13*(i%15), 57+11*(i/15))))
	}
	return rects
}

const flips = 8

func flipColour(frame int) color.RGBA {
	return color.RGBA{uint8(20 * frame), 200, uint8(255 - 9*frame), 0xff}
}

func flipPosition(frame int) image.Point { return image.Pt(17*frame, 90+11*frame) }

func flipped(frame int) Picture {
	return solid(screenSize, flipColour(frame)).with(content, flipPosition(frame), content.bounds())
}

// A Step is a moment at which the screen is looked at.
type Step struct {
	Name    string
	Picture Picture
}

var newMode = Step{"new mode", pattern(laterSize, 4)}

// Steps lists the moments of Replay in order.
func Steps() []Step {
	dirty := wallpaper.with(redrawn, image.Point{}, dirtyRects()...)
	windowed := dirty.with(content, windowAt, content.bounds()).with(flipped(flips), image.Point{}, cutOut)
	return []Step{
		{"wallpaper", wallpaper},
		{"dirty rectangles", dirty},
		{"first flip", flipped(1)},
		{"last flip", flipped(flips)},
		{"RGBA flip", solid(screenSize, flipColour(1))},
		{"windowed", windowed},
		{"borderless", content.with(redrawn, image.Point{}, caption)},
		newMode,
	}
}
