// Package bytesize reads and prints sizes as people type them.
package bytesize

import (
	"bytes"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// Size is a number of bytes. As in QEMU, every suffix is a power of 1024.
type Size uint64

const suffixes = "KMGTP"

// units.RAMInBytes is not used for parsing: it goes through float64, so it
// accepts "inf" and "1e3" and wraps around on overflow.
var syntax = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?)\s*(?:([KMGTP])(?:I?B|I)?|B)?$`)

// Parse reads a size such as 4G, 4GiB, 4g, 1.5 GB, 4096M or 65536.
func Parse(text string) (Size, error) {
	m := syntax.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size; write it like 4G, 512MiB or 65536", text)
	}
	n, _ := new(big.Rat).SetString(m[1])
	if m[2] != "" {
		n.Mul(n, big.NewRat(1<<(10*(1+strings.Index(suffixes, m[2]))), 1))
	} else if !n.IsInt() {
		return 0, fmt.Errorf("%q is not a whole number of bytes; add a unit, as in 1.5G", text)
	}
	whole := new(big.Int).Quo(n.Num(), n.Denom())
	if !whole.IsInt64() {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return Size(whole.Uint64()), nil
}

// UnmarshalText lets a Size be a flag.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// UnmarshalJSON reads a number of bytes, or a string as Parse does.
func (s *Size) UnmarshalJSON(data []byte) error {
	return s.UnmarshalText(bytes.Trim(data, `"`))
}

// String returns the exact size in the shortest form that Parse and QEMU both read.
func (s Size) String() string {
	n, suffix := uint64(s), ""
	for i := 0; i < len(suffixes) && n != 0 && n%1024 == 0; i++ {
		n, suffix = n/1024, suffixes[i:i+1]
	}
	return strconv.FormatUint(n, 10) + suffix
}

// Rounded returns the size to four digits, for tables.
func (s Size) Rounded() string {
	return units.BytesSize(float64(s))
}
