package planet

import (
	"math"
	"math/rand/v2"
)

// Texture is an RGBA picture with 8 bits a channel, not premultiplied.
type Texture struct {
	Width, Height int
	Pix           []byte
}

// paint makes a texture from its colour and opacity at each texel's centre.
func paint(width, height int, at func(u, v float64) (Vector, float64)) *Texture {
	t := &Texture{width, height, make([]byte, 0, 4*width*height)}
	for y := range height {
		for x := range width {
			c, alpha := at((float64(x)+0.5)/float64(width), (float64(y)+0.5)/float64(height))
			t.Pix = append(t.Pix, quantize(c.X), quantize(c.Y), quantize(c.Z), quantize(alpha))
		}
	}
	return t
}

func quantize(x float64) byte { return byte(saturate(x)*255 + 0.5) }

// sample filters bilinearly, and repeats the texture across but not down.
func (t *Texture) sample(u, v float64) (colour Vector, alpha float64) {
	x, y := (u-math.Floor(u)+1)*float64(t.Width)-0.5, max(v*float64(t.Height)-0.5, 0)
	fx, fy := x-math.Floor(x), y-math.Floor(y)
	for i, weight := range [4]float64{(1 - fx) * (1 - fy), fx * (1 - fy), (1 - fx) * fy, fx * fy} {
		p := t.Pix[4*(min(int(y)+i/2, t.Height-1)*t.Width+(int(x)+i%2)%t.Width):]
		colour = colour.Add(Vector{float64(p[0]), float64(p[1]), float64(p[2])}.Scale(weight / 255))
		alpha += float64(p[3]) * weight / 255
	}
	return colour, alpha
}

// noise is smooth, lies between -1 and 1, and has the given number of cells each way. It
// repeats across.
func noise(u, v float64, across, down int) float64 {
	// In fixed point, since an emulated guest is slow at floating point.
	const one = 1 << 16
	x, y := (int(u*one)+one)*across, (int(v*one)+one)*down
	corner := func(dx, dy int) int {
		h := uint32((x/one+dx)%across)*0x9E3779B1 ^ uint32(y/one+dy+down)*0x85EBCA77
		h = (h ^ h>>15) * 0x2C1B3C6D
		return int(int32((h^h>>13)*0x297A2D39)) >> 15
	}
	ease := func(a, b, f int) int { return a + (b-a)*(f*f/one*(3*one-2*f)/one)/one }
	return float64(ease(ease(corner(0, 0), corner(1, 0), x%one), ease(corner(0, 1), corner(1, 1), x%one), y%one)) * (1.0 / one)
}

// offPoles fades detail out towards the poles, where a sphere would pinch it to a point.
func offPoles(v float64) float64 { return smoothstep(0.02, 0.16, min(v, 1-v)) }

func paintClouds() *Texture {
	return paint(512, 384, func(u, v float64) (Vector, float64) {
		du, dv := (u-0.71)/0.042, (v-0.405)/0.03
		storm := du*du + dv*dv
		// Bands of latitude, stirred by eddies and bent round the storm.
		stirred := v + 0.009*noise(u, v, 18, 20) + 0.004*noise(u, v, 52, 56) - 0.035*dv/(1+storm*storm)
		band := 0.5 + 0.3*noise(u, stirred, 1, 15) + 0.17*noise(u, stirred, 3, 44) + 0.09*noise(u, stirred, 8, 120)
		colour := mix(Vector{0.1, 0.26, 0.72}, Vector{0.42, 0.74, 0.98}, band)
		colour = mix(Vector{0.06, 0.15, 0.52}, colour, 0.25+0.75*smoothstep(0.2, 1.3, storm))
		cirrus := smoothstep(0.35, 1.25, 0.75*noise(u, stirred, 9, 70)+0.45*noise(u, v, 5, 11))
		return mix(Vector{0.24, 0.48, 0.85}, mix(colour, Vector{0.93, 0.97, 1}, cirrus*0.85), offPoles(v)), 1
	})
}

func paintRock() *Texture {
	return paint(128, 64, func(u, v float64) (Vector, float64) {
		relief := 0.55 + offPoles(v)*(0.3*noise(u, v, 8, 4)+0.2*noise(u, v, 20, 10)+0.12*noise(u, v, 44, 22))
		return mix(Vector{0.5, 0.43, 0.44}, Vector{0.93, 0.87, 0.8}, relief), 1
	})
}

// paintRings runs from the inner edge to the outer, and is clear at both.
func paintRings() *Texture {
	return paint(512, 1, func(u, _ float64) (Vector, float64) {
		gap := func(at, width float64) float64 { return smoothstep(0.4*width, 1.5*width, math.Abs(u-at)) }
		density := 0.66 + 0.2*noise(u, 0, 11, 1) + 0.15*noise(u, 0, 37, 1) + 0.08*noise(u, 0, 90, 1)
		density *= smoothstep(0.01, 0.25, u) * smoothstep(0.99, 0.94, u) * gap(0.62, 0.025) * gap(0.86, 0.01)
		return mix(Vector{0.55, 0.7, 0.92}, Vector{0.98, 0.9, 0.8}, saturate(0.25+0.6*u+0.35*noise(u, 0, 17, 1))), density
	})
}

func paintStars(width, height int) *Texture {
	t := &Texture{width, height, make([]byte, 4*width*height)}
	random := rand.New(rand.NewPCG(1846, 1949))
	const reach = 3
	for range width * height / 1100 {
		x, y := random.IntN(width), random.IntN(height)
		brightness := 0.14 + 1.2*math.Pow(random.Float64(), 7)
		tint := mix(Vector{0.7, 0.8, 1}, Vector{1, 0.9, 0.75}, random.Float64())
		for py := max(y-reach, 0); py <= min(y+reach, height-1); py++ {
			for px := max(x-reach, 0); px <= min(x+reach, width-1); px++ {
				c := tint.Scale(brightness * math.Exp(-float64((px-x)*(px-x)+(py-y)*(py-y))/(0.5+brightness)))
				copy(t.Pix[4*(py*width+px):], []byte{quantize(c.X), quantize(c.Y), quantize(c.Z)})
			}
		}
	}
	return t
}
