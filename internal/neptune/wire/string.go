package wire

import (
	"encoding/json"
	"unicode/utf16"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// stringBytes walks a string's length and bytes, and returns a terminated copy
// of those it decoded.
func (c *Coder) stringBytes(name string, text []byte, unit int, null Null) []byte {
	Blob(c, name, &text, uint64(len(text)))
	switch {
	case c.mode != decoding:
		return nil
	case text == nil:
		if null == Required {
			c.Missing = name
		}
		return nil
	case len(text)%unit != 0:
		c.failf(name, "is a wide string of %d bytes", len(text))
		return nil
	}
	private := make([]byte, len(text))
	copy(private, text[:len(text)-unit])
	return private
}

func (c *Coder) printString(name, s string) {
	quoted, _ := json.Marshal(s) // a string always has an encoding
	c.text(name, string(quoted))
}

// String walks a CHAR*.
func String(c *Coder, name string, p **byte, null Null) {
	text := terminated(*p)
	if c.mode == printing && text != nil {
		c.printString(name, string(text[:len(text)-1]))
	} else if decoded := c.stringBytes(name, text, 1, null); decoded != nil {
		*p = &decoded[0]
	}
}

// WideString walks a WCHAR*.
func WideString(c *Coder, name string, p **d3d.WCHAR, null Null) {
	units := narrow(terminated(*p))
	if c.mode == printing && units != nil {
		c.printString(name, string(utf16.Decode(units[:len(units)-1])))
		return
	}
	var text []byte
	for _, u := range units {
		text = le.AppendUint16(text, u)
	}
	if text = c.stringBytes(name, text, 2, null); text != nil {
		units = make([]uint16, len(text)/2)
		for i := range units {
			units[i] = le.Uint16(text[2*i:])
		}
		*p = &widen(units)[0]
	}
}

// WideText walks a WCHAR array of a declared size, which counts UTF-16 units on
// the wire and code points in memory.
func WideText(c *Coder, name string, text []d3d.WCHAR) {
	units := make([]uint16, len(text))
	copy(units, narrow(text))
	Fixed(c, name, units, Int)
	if c.mode == decoding {
		clear(text[copy(text, widen(units)):])
	}
}

// narrow converts to UTF-16. Half a surrogate pair passes through.
func narrow(text []d3d.WCHAR) []uint16 {
	var units []uint16
	for _, r := range text {
		if r <= 0xFFFF {
			units = append(units, uint16(r))
		} else {
			units = utf16.AppendRune(units, rune(r))
		}
	}
	return units
}

// widen undoes narrow.
func widen(units []uint16) []d3d.WCHAR {
	text := make([]d3d.WCHAR, 0, len(units))
	for i := 0; i < len(units); i++ {
		r := rune(units[i])
		if i+1 < len(units) {
			if pair := utf16.DecodeRune(r, rune(units[i+1])); pair > 0xFFFF {
				r = pair
				i++
			}
		}
		text = append(text, d3d.WCHAR(r))
	}
	return text
}
