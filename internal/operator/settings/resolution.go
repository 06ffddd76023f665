package settings

import (
	"fmt"
	"image"
	"regexp"
	"strconv"
)

// maxSide is the longest side of a monitor that the device serves.
const maxSide = 16384

// A Resolution is a size in pixels, written as 1920x1080. The zero value leaves it to the device.
type Resolution image.Point

var resolutionText = regexp.MustCompile(`^(\d{1,9}) *[xX×*] *(\d{1,9})$`)

// UnmarshalText lets a Resolution be a flag.
func (r *Resolution) UnmarshalText(text []byte) error {
	var size Resolution
	if m := resolutionText.FindStringSubmatch(string(text)); m != nil {
		// Nine digits always fit.
		size.X, _ = strconv.Atoi(m[1])
		size.Y, _ = strconv.Atoi(m[2])
	}
	if min(size.X, size.Y) < 1 || max(size.X, size.Y) > maxSide {
		return fmt.Errorf("%.40q is not a size in pixels up to %dx%[2]d; write it like 1920x1080", text, maxSide)
	}
	*r = size
	return nil
}

func (r Resolution) String() string { return fmt.Sprintf("%dx%d", r.X, r.Y) }
