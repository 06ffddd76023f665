package bytesize

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Size{
		"4G": 4 << 30, "4GiB": 4 << 30, "4g": 4 << 30, "4096M": 4 << 30, "4 GB": 4 << 30, "4Gi": 4 << 30,
		"1.5g": 3 << 29, "65536": 65536, "0": 0, " 1k ": 1024, "12B": 12, "010M": 10 << 20,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "4X", "1e3", "inf", "1,5G", "1.5", "99999999P", "4GG"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %d, want an error", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"4G", "1.5 MiB", "18446744073709551615", "0.0000001P"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(size.String()); again != size || err != nil {
			t.Errorf("%q reads as %d, prints as %s and reads again as %d, %v", text, size, size, again, err)
		}
	})
}
