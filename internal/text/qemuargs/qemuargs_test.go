package qemuargs

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestProgramEndsAtQEMU(t *testing.T) {
	for line, want := range map[string]int{
		"qemu-system-x86_64 -accel kvm":                    1,
		"/opt/qemu-11 -name kvm -m 1G":                     1,
		"./vm.sh -accel kvm -name kvm":                     1,
		"./vm.sh -D /tmp/qemu-system-x86_64.log":           1,
		"./vm.sh -drive file=/vms/kvm":                     1,
		"taskset -c 1 kvm -accel kvm":                      4,
		"sudo -g kvm nereid-qemu -S":                       4,
		"sudo -E qemu-system-x86_64 -S":                    3,
		"env A=/bin/qemu-system-arm /usr/libexec/qemu-kvm": 3,
	} {
		if got := Command(strings.Fields(line)).Program(); len(got) != want {
			t.Errorf("%s: the program is %s", line, got)
		}
	}
}

func TestName(t *testing.T) {
	for line, want := range map[string]string{
		"qemu -S":                    "",
		"qemu -name a,,b":            "a,b",
		"qemu -accel kvm -name":      "",
		"qemu -append -name -S":      "",
		"qemu --name -odd,process=p": "-odd",
		"taskset -c 1 qemu-system-x86_64 -name guest=win11,debug-threads=on": "win11",
	} {
		if got := Command(strings.Fields(line)).Name(); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestParseProperties(t *testing.T) {
	for text, want := range map[string]Properties{
		"a,,b,k=v,,,flag,":                 {"first": "a,b", "k": "v,", "flag": "on"},
		`{"first":"a","n":2,"share":true}`: {"first": "a", "n": "2", "share": "true"},
	} {
		if got := ParseProperties(text, "first"); !maps.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestSetKeepsTheOtherProperties(t *testing.T) {
	for _, c := range []struct{ text, key, value, want string }{
		{"a,n=1,n=2,p=x,,y", "first", "b", "b,n=1,n=2,p=x,,y"},
		{"id=i,first=a", "first", "b", "b,id=i"},
		{"a,share=off,id=i", "share", "on", "a,id=i,share=on"},
		{"", "path", "x,y", "path=x,,y"},
		{`{"nodes":[0,2]}`, "share", "on", `{"nodes":[0,2],"share":true}`},
		{`{"addr":8}`, "xres", "800", `{"addr":8,"xres":800}`},
	} {
		if got := Set(c.text, "first", c.key, c.value); got != c.want {
			t.Errorf("%s with %s=%s is %s, want %s", c.text, c.key, c.value, got, c.want)
		}
	}
}

func TestParseConfig(t *testing.T) {
	got, err := ParseConfig("# note\n[memory]\nsize = \"1G\"\n\n[device \"gpu\"]\r\n  driver = \"VGA\" # x\r\n  romfile = \"\"")
	want := []Section{{"memory", Properties{"size": "1G"}}, {"device", Properties{"id": "gpu", "driver": "VGA", "romfile": ""}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if _, err := ParseConfig("[memory]\nsize 1G\n"); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("a bad line gave %v", err)
	}
}

func FuzzOptionsKeepEveryWord(f *testing.F) {
	f.Add("-m 1G disk -S -append -m -- -device a,,b,c")
	f.Fuzz(func(t *testing.T, args string) {
		c := Command(strings.Fields("qemu " + args))
		options := c.Options()
		if got := slices.Concat(c.Program(), options.Words()); !slices.Equal(got, c) {
			t.Errorf("%s became %s", c, got)
		}
		for _, o := range options {
			if parts := Split(o.Value()); strings.Join(parts, ",") != o.Value() {
				t.Errorf("%q was split into %q", o.Value(), parts)
			}
			if got := ParseProperties(Set(o.Value(), "first", "key", "v"), "first")["key"]; got != "v" {
				t.Errorf("a property set in %q is read back as %q", o.Value(), got)
			}
		}
	})
}

func FuzzConfigSurvivesWriting(f *testing.F) {
	f.Add("[device \"a\"]\n driver = \"b,c\"\n[m]\n")
	f.Fuzz(func(t *testing.T, text string) {
		sections, _ := ParseConfig(text) // A refused file has no sections.
		for _, section := range sections {
			if id, ok := section.Properties["id"]; ok && (id == "" || strings.Contains(id, "\n")) {
				continue
			}
			if again, err := ParseConfig(section.String()); err != nil || !cmp.Equal(again, []Section{section}) {
				t.Errorf("%q was read back as %q, %v", section, again, err)
			}
		}
	})
}
