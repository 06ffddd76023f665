// Package planet is the demo's world, a ringed planet with moons, and a ray tracer for it.
//
// The demo draws this world with meshes, matrices, a depth buffer and shaders. The ray tracer
// shares none of those: it intersects true spheres and a plane, so it can judge the picture.
package planet

import "math"

// Vector is a point, a direction or a colour.
type Vector struct{ X, Y, Z float64 }

// Add returns v + w.
func (v Vector) Add(w Vector) Vector { return Vector{v.X + w.X, v.Y + w.Y, v.Z + w.Z} }

// Sub returns v - w.
func (v Vector) Sub(w Vector) Vector { return v.Add(w.Scale(-1)) }

// Scale returns v times s.
func (v Vector) Scale(s float64) Vector { return Vector{v.X * s, v.Y * s, v.Z * s} }

// Dot returns the dot product.
func (v Vector) Dot(w Vector) float64 { return v.X*w.X + v.Y*w.Y + v.Z*w.Z }

func (v Vector) cross(w Vector) Vector {
	return Vector{v.Y*w.Z - v.Z*w.Y, v.Z*w.X - v.X*w.Z, v.X*w.Y - v.Y*w.X}
}

func (v Vector) length() float64 { return math.Sqrt(v.Dot(v)) }
func (v Vector) unit() Vector    { return v.Scale(1 / v.length()) }

func mix(a, b Vector, t float64) Vector { return a.Scale(1 - t).Add(b.Scale(t)) }

func saturate(x float64) float64 { return min(max(x, 0), 1) }

func smoothstep(from, to, x float64) float64 {
	t := saturate((x - from) / (to - from))
	return t * t * (3 - 2*t)
}

// The rings lie in the plane y = 0, between these radii. The planet's radius is 1.
const (
	RingsInner = 1.3
	RingsOuter = 2.35
)

// Camera is a pinhole camera. Right and Up reach the edges of the picture at distance 1.
type Camera struct{ Eye, Right, Up, Forward Vector }

// Body is a textured sphere.
type Body struct {
	Centre Vector
	Radius float64
	// Spin is the angle by which it has turned about y.
	Spin float64
	// Air is the colour of its atmosphere.
	Air     Vector
	Gloss   float64
	Surface *Texture
}

// World is everything that is drawn in a picture of one size.
type World struct {
	Width, Height int
	Camera        Camera
	// Sun points towards the light.
	Sun          Vector
	Clouds, Rock *Texture
	Rings, Stars *Texture
}

// NewWorld paints the textures and places the camera.
func NewWorld(width, height int) *World {
	const roll, halfHeight = -0.3, 0.235
	eye := Vector{0, 1.85, -6}
	forward := Vector{0, -0.06, 0}.Sub(eye).unit()
	right := Vector{math.Sin(roll), math.Cos(roll), 0}.cross(forward).unit()
	return &World{
		Width: width, Height: height,
		Camera: Camera{
			Eye: eye, Forward: forward,
			Right: right.Scale(halfHeight * float64(width) / float64(height)),
			Up:    forward.cross(right).Scale(halfHeight),
		},
		Sun:    Vector{-0.76, 0.36, -0.54}.unit(),
		Clouds: paintClouds(), Rock: paintRock(), Rings: paintRings(), Stars: paintStars(width, height),
	}
}

// Bodies returns the moons and then the planet, as they stand at a time in seconds.
func (w *World) Bodies(seconds float64) []Body {
	moon := func(orbit, height, radius, phase, speed float64) Body {
		angle := phase + speed*seconds
		return Body{
			Centre: Vector{orbit * math.Cos(angle), height, orbit * math.Sin(angle)},
			Radius: radius, Spin: angle, Air: Vector{0.03, 0.04, 0.06}, Surface: w.Rock,
		}
	}
	return []Body{
		moon(2.65, 0.7, 0.135, -1.36, 0.35),
		moon(2.9, 0.2, 0.11, 2.35, 0.27),
		moon(2.55, 0.1, 0.06, -2.08, 0.45),
		{Radius: 1, Spin: 0.4 * seconds, Air: Vector{0.1, 0.36, 0.85}, Gloss: 0.06, Surface: w.Clouds},
	}
}
