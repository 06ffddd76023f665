package planet

import (
	"fmt"
	"image"
	"math"
)

const (
	// tolerance is how far, in 255ths, a channel may be from the traced one. It covers the
	// facets of the meshes and the GPU's 8-bit filter weights.
	tolerance = 4
	// outline is how close to a body's edge, in pixels, the picture is not judged: there it
	// depends on facets and on multisampling.
	outline = 2.0
)

// Check compares a picture of the world at a time with the ray tracer's, in every step'th
// pixel each way.
func (w *World) Check(picture *image.RGBA, seconds float64, step int) error {
	if size := picture.Rect.Size(); size.X != w.Width || size.Y != w.Height {
		return fmt.Errorf("the picture is %dx%d, not %dx%d", size.X, size.Y, w.Width, w.Height)
	}
	bodies := w.Bodies(seconds)
	var (
		judged, wrong, worst int
		example              string
	)
	for y := 0; y < w.Height; y += step {
		for x := 0; x < w.Width; x += step {
			colour, sure := w.trace(bodies, (float64(x)+0.5)/float64(w.Width), (float64(y)+0.5)/float64(w.Height))
			if !sure {
				continue
			}
			judged++
			got, want := picture.Pix[y*picture.Stride+4*x:][:3], [3]byte{quantize(colour.X), quantize(colour.Y), quantize(colour.Z)}
			off := 0
			for c := range want {
				off = max(off, int(max(got[c], want[c])-min(got[c], want[c])))
			}
			if off > tolerance {
				wrong++
			}
			if off > worst {
				worst, example = off, fmt.Sprintf("(%d, %d) is %v, not %v", x, y, got, want)
			}
		}
	}
	if wrong > 0 {
		return fmt.Errorf("at %g s, %d of %d pixels differ from the ray tracer's; %s", seconds, wrong, judged, example)
	}
	return nil
}

// trace returns the colour at a point of the picture, and false if it is on an outline.
func (w *World) trace(bodies []Body, u, v float64) (Vector, bool) {
	c := w.Camera
	ray := c.Forward.Add(c.Right.Scale(2*u - 1)).Add(c.Up.Scale(1 - 2*v)).unit()
	pixel := 2 * c.Up.length() / float64(w.Height)

	nearest, sure := math.Inf(1), true
	var hit *Body
	for i := range bodies {
		b := &bodies[i]
		along := b.Centre.Sub(c.Eye).Dot(ray)
		miss := c.Eye.Add(ray.Scale(along)).Sub(b.Centre).length()
		sure = sure && math.Abs(miss-b.Radius) > outline*pixel*along
		if miss < b.Radius {
			if distance := along - math.Sqrt(b.Radius*b.Radius-miss*miss); distance < nearest {
				nearest, hit = distance, b
			}
		}
	}
	var colour Vector
	if hit != nil {
		colour = w.shadeBody(hit, c.Eye.Add(ray.Scale(nearest)), ray)
	} else {
		colour = w.shadeSky(ray, u, v)
	}
	colour = Vector{saturate(colour.X), saturate(colour.Y), saturate(colour.Z)}
	if distance := -c.Eye.Y / ray.Y; distance > 0 && distance < nearest {
		p := c.Eye.Add(ray.Scale(distance))
		band, alpha := w.ringsAt(p)
		lit := smoothstep(0.93, 1.07, p.Sub(w.Sun.Scale(min(p.Dot(w.Sun), 0))).length())
		colour = mix(colour, band.Scale(0.12+0.88*lit), alpha)
	}
	return colour, sure
}

func (w *World) ringsAt(p Vector) (Vector, float64) {
	return w.Rings.sample(saturate((math.Hypot(p.X, p.Z)-RingsInner)/(RingsOuter-RingsInner)), 0.5)
}

func (w *World) shadeBody(b *Body, p, ray Vector) Vector {
	normal, toEye := p.Sub(b.Centre).unit(), ray.Scale(-1)
	albedo, _ := b.Surface.sample((math.Atan2(normal.Z, normal.X)-b.Spin)/(2*math.Pi), math.Acos(normal.Y)/math.Pi)
	shade := 1.0
	if toRings := -p.Y / w.Sun.Y; toRings > 0 {
		_, alpha := w.ringsAt(p.Add(w.Sun.Scale(toRings)))
		shade -= 0.8 * alpha
	}
	facing := normal.Dot(w.Sun)
	light := 0.012 + 1.15*smoothstep(-0.15, 1, facing)*shade
	gloss := math.Pow(saturate(normal.Dot(toEye.Add(w.Sun).unit())), 24) * b.Gloss * shade
	air := b.Air.Scale(math.Pow(1-saturate(normal.Dot(toEye)), 3) * saturate(facing+0.45))
	channel := func(albedo, air float64) float64 { return math.Sqrt(albedo*albedo*light + gloss + air) }
	return Vector{channel(albedo.X, air.X), channel(albedo.Y, air.Y), channel(albedo.Z, air.Z)}
}

func (w *World) shadeSky(ray Vector, u, v float64) Vector {
	closest := w.Camera.Eye.Sub(ray.Scale(ray.Dot(w.Camera.Eye)))
	height := max(closest.length()-1, 0)
	day := saturate(closest.unit().Dot(w.Sun)*0.6 + 0.4)
	halo := Vector{0.16, 0.38, 0.85}.Scale(day * (0.6*math.Exp(-22*height) + 0.22*math.Exp(-2.5*height)))
	stars, _ := w.Stars.sample(u, v)
	return mix(Vector{0.045, 0.05, 0.13}, Vector{0.008, 0.01, 0.035}, saturate(0.6*u+0.5*v)).Add(halo).Add(stars)
}
