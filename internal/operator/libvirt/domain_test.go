package libvirt

import (
	"errors"
	"strings"
	"testing"
)

const (
	virtiofs = `<filesystem><driver type='virtiofs'/></filesystem>`
	qxl      = `<video><model type='qxl' ram='65536' heads='2' primary='yes'><resolution x='800' y='600'/></model><address type='pci' slot='0x01'/></video>`
	console  = `<graphics type='vnc' passwd='s3&amp;cret'/>`
)

var host = Host{Emulator: "/opt/nereid-qemu", HasRenderNode: true, Properties: []string{"hostmem", "edid", "max_outputs"}}

func domainXML(top, devices string) string {
	return `<domain type='kvm'><name>win</name><description>a &lt; b` + "\n" + ` c</description><os><type arch='x86_64'>hvm</type></os>` +
		top + `<devices><emulator>/usr/bin/kvm</emulator>` + devices + `</devices></domain>`
}

func enable(t *testing.T, text string, host Host) string {
	t.Helper()
	enabled, _, err := Enable(text, host)
	if err != nil {
		t.Fatal(err)
	}
	return enabled
}

func TestEnableThenDisable(t *testing.T) {
	const shared = `<source type='memfd'/><access mode='shared'/></memoryBacking>`
	for name, c := range map[string]struct {
		top, devices string
		noNode       bool
		want         []string
	}{
		"virt-manager's machine": {devices: console + qxl, want: []string{
			`<emulator>/opt/nereid-qemu</emulator>` + console + `<video><driver name='vhostuser'/>` +
				`<model type='virtio' heads='2' primary='yes'><resolution x='800' y='600'/></model>` +
				`<alias name='ua-nereid-outputs_2'/><address type='pci' slot='0x01'/></video></devices>`,
			`<memoryBacking>` + shared,
		}},
		"no video":         {want: []string{`<alias name='ua-nereid'/></video></devices>`}},
		"two videos":       {devices: qxl + `<video><model type='qxl'/></video>`, want: []string{`</video><video><model type='qxl'/></video></devices>`}},
		"other metadata":   {top: `<metadata><o:original xmlns:o='urn:o'><![CDATA[<x>]]></o:original></metadata>`, devices: qxl, want: []string{`</o:original><nereid:original`}},
		"huge pages":       {top: `<memoryBacking><hugepages/></memoryBacking>`, want: []string{`<hugepages/>` + shared}},
		"private memory":   {top: `<memoryBacking><source type='anonymous'/><access mode='private'/></memoryBacking>`, want: []string{shared}},
		"file memory":      {top: `<memoryBacking><source type='file'/></memoryBacking>`, want: []string{`<source type='file'/><access mode='shared'/>`}},
		"virtiofs":         {top: `<memoryBacking><access mode='shared'/></memoryBacking>`, devices: virtiofs},
		"virtiofs on NUMA": {top: `<cpu><numa><cell memAccess='shared'/></numa></cpu>`, devices: virtiofs},
		"no render node":   {noNode: true, want: []string{`<acceleration rendernode='/dev/null'/>`}},
		"chosen render node": {
			devices: `<video><model type='virtio'><acceleration accel3d='yes' rendernode='/dev/dri/renderD129'/></model></video>`,
			want:    []string{`primary='yes'><acceleration accel3d='yes' rendernode='/dev/dri/renderD129'/>`},
		},
		"GPU chosen for the display": {
			devices: `<graphics type='egl-headless'><gl rendernode='/dev/dri/renderD130'/></graphics><video><model type='virtio'><acceleration accel3d='no'/></model></video>`,
			want:    []string{`primary='yes'><acceleration rendernode='/dev/dri/renderD130'/>`},
		},
		"Windows has one head": {top: `<features><hyperv/></features>`, devices: qxl, want: []string{`type='virtio' heads='1'`, `'ua-nereid'`}},
	} {
		t.Run(name, func(t *testing.T) {
			original, host := domainXML(c.top, c.devices), Host{Emulator: host.Emulator, HasRenderNode: !c.noNode}
			enabled := enable(t, original, host)
			for _, want := range c.want {
				if !strings.Contains(enabled, want) {
					t.Errorf("no %s in\n%s", want, enabled)
				}
			}
			if Enabled(original) || !Enabled(enabled) {
				t.Errorf("Enabled is %v before and %v after", Enabled(original), Enabled(enabled))
			}
			if again := enable(t, enabled, host); again != enabled {
				t.Errorf("enabling again gave\n%s", again)
			}
			if restored, err := Disable(enabled); restored != original {
				t.Errorf("Disable gave %v and\n%s\nwant\n%s", err, restored, original)
			}
		})
	}
}

func TestDisableKeepsLaterEdits(t *testing.T) {
	const shared = `<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>`
	for added, top := range map[string]string{
		`<disk type='file'/>`: "", virtiofs: shared, `<interface type='vhostuser'/>`: shared, `<disk type='vhostuser'/>`: shared,
	} {
		edited := strings.Replace(enable(t, domainXML("", qxl), host), "</devices>", added+"</devices>", 1)
		if got, err := Disable(edited); got != domainXML(top, qxl+added) {
			t.Errorf("after adding %s, Disable gave %v and\n%s", added, err, got)
		}
	}
}

func TestEmulatorAndMemoryThatTheUserChoseSinceAreKept(t *testing.T) {
	const file = `<memoryBacking><source type='file'/></memoryBacking>`
	for _, c := range []struct{ top, from, to, wantTop, wantEmulator string }{
		{"", "<emulator>/opt/nereid-qemu<", "<emulator>/opt/mine<", "", "/opt/mine"},
		{"", "'memfd'", "'file'", file, "/usr/bin/kvm"},
		{file, "<source type='file'/><access", "<source type='memfd'/><access", strings.Replace(file, "file", "memfd", 1), "/usr/bin/kvm"},
	} {
		edited := strings.Replace(enable(t, domainXML(c.top, qxl), host), c.from, c.to, 1)
		want := strings.Replace(domainXML(c.wantTop, qxl), "/usr/bin/kvm", c.wantEmulator, 1)
		for _, text := range []string{edited, enable(t, edited, host)} {
			if got, err := Disable(text); got != want {
				t.Errorf("after choosing %s, Disable gave %v and\n%s", c.to, err, got)
			}
		}
	}
}

func TestOverridesFollowTheVideoDevice(t *testing.T) {
	withOverride := func(alias string, properties ...string) string {
		text := strings.Replace(domainXML("", `<video><model type='virtio'/></video>`), "type='kvm'", "type='kvm' xmlns:qemu='"+qemuNamespace+"'", 1)
		return strings.Replace(text, "</domain>", "<qemu:override><qemu:device alias='"+alias+"'><qemu:frontend><qemu:property "+
			strings.Join(properties, "/><qemu:property ")+"/></qemu:frontend></qemu:device></qemu:override></domain>", 1)
	}
	const venus, hostmem = "name='venus' type='bool' value='true'", "name='hostmem' type='unsigned' value='17179869184'"
	for _, c := range []struct{ original, want, note string }{
		{withOverride("video0", venus, hostmem), "<qemu:device alias='ua-nereid-hostmem_16384M-venus'><qemu:frontend><qemu:property " + hostmem + "/></qemu:frontend>", ""},
		{withOverride("video0", "name='vgamem_mb' type='unsigned' value='64'"), "<alias name='ua-nereid'/></video></devices></domain>", `no property "vgamem_mb"`},
		{withOverride("net0", venus), "<qemu:device alias='net0'><qemu:frontend><qemu:property " + venus, ""},
	} {
		enabled, notes, err := Enable(c.original, host)
		if err != nil || !strings.Contains(enabled, c.want) || !strings.Contains(strings.Join(notes, ""), c.note) {
			t.Errorf("got %v, %q and\n%s\nwant %s", err, notes, enabled, c.want)
		}
		if again := enable(t, enabled, host); again != enabled {
			t.Errorf("enabling again gave\n%s", again)
		}
		if got, err := Disable(enabled); got != c.original {
			t.Errorf("Disable gave %v and\n%s\nwant\n%s", err, got, c.original)
		}
	}
}

// This is a domain as release 0.1.0 left it.
func TestDomainEnabledByTheFirstRelease(t *testing.T) {
	old := `<domain type='kvm'><name>win</name><os><type arch='x86_64'>hvm</type></os><metadata><nereid:original xmlns:nereid='` + namespace + `'>` +
		`<emulator>/usr/bin/kvm</emulator>` + qxl + `</nereid:original></metadata>` +
		`<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking><devices><emulator>/usr/bin/nereid-qemu</emulator>` +
		`<video><driver name='vhostuser'/><model type='virtio' heads='1' primary='yes'/><alias name='ua-nereid'/></video></devices></domain>`
	want := `<domain type='kvm'><name>win</name><os><type arch='x86_64'>hvm</type></os><devices><emulator>/usr/bin/kvm</emulator>` + qxl + `</devices></domain>`
	for _, text := range []string{old, enable(t, old, host)} {
		if got, err := Disable(text); got != want {
			t.Errorf("Disable gave %v and\n%s", err, got)
		}
	}
}

func TestEnableWarnsOfWhatSlowsTheGuest(t *testing.T) {
	const cpu = `<cpu mode='host-passthrough'/>`
	for top, want := range map[string]string{
		cpu: "",
		cpu + `<cputune><emulatorpin cpuset='0-2,8'/></cputune>`:          "",
		cpu + `<cputune><emulatorpin cpuset='0,8'/></cputune>`:            "<emulatorpin> confines",
		cpu + `<cputune><emulator_quota>50000</emulator_quota></cputune>`: "<emulator_quota> limits",
		`<cpu mode='custom'><model>qemu64</model></cpu>`:                  "lacks SSE4.2",
	} {
		_, notes, err := Enable(domainXML(top, qxl), host)
		if got := strings.Join(notes, "\n"); err != nil || !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s gave %v and %q", top, err, got)
		}
	}
}

func TestVideoDeviceThatTheUserChoseSinceIsKept(t *testing.T) {
	enabled := enable(t, domainXML("", qxl), host)
	own := enabled[strings.LastIndex(enabled, "<video>"):strings.Index(enabled, "</devices>")]
	for chosen, want := range map[string]string{
		`<video><model type='vga'/></video>`:                          "",
		`<video><model type='vga'/><alias name='ua-nereid'/></video>`: "",
		"": qxl,
	} {
		edited := strings.Replace(enabled, own, chosen, 1)
		again := enable(t, edited, host)
		if !strings.Contains(again, "vhostuser") {
			t.Errorf("enabling again gave\n%s", again)
		}
		for _, text := range []string{edited, again} {
			if got, err := Disable(text); got != domainXML("", chosen+want) {
				t.Errorf("with %q, Disable gave %v and\n%s", chosen, err, got)
			}
		}
	}
}

func TestEnablingAgainChoosesAnotherGPU(t *testing.T) {
	original := domainXML("", qxl)
	text := original
	for _, node := range []string{"/dev/dri/renderD128", "/dev/dri/renderD129"} {
		text = enable(t, text, Host{Emulator: host.Emulator, RenderNode: node})
		if strings.Count(text, "rendernode=") != 1 || !strings.Contains(text, "<acceleration rendernode='"+node+"'/>") {
			t.Errorf("%s is not the one node in\n%s", node, text)
		}
	}
	if got, err := Disable(text); got != original {
		t.Errorf("Disable gave %v and\n%s", err, got)
	}
}

func TestRefusals(t *testing.T) {
	good := domainXML("", qxl)
	for want, text := range map[string]string{
		"reading the domain's XML": good[:40] + "<",
		"not that of a domain":     "<network/>",
		"needs QEMU":               strings.Replace(good, "kvm", "xen", 1),
		"not x86_64":               strings.Replace(good, "x86_64", "aarch64", 1),
		"memory device":            domainXML("", `<memory model='dimm' access='private'/>`),
		"NUMA cell":                domainXML(`<cpu><numa><cell memAccess='private'/></numa></cpu>`, ""),
	} {
		if _, _, err := Enable(text, host); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Disable(good); !errors.Is(err, ErrNotEnabled) {
		t.Errorf("disabling a plain domain gave %v", err)
	}
	for _, uri := range []string{"qemu+ssh://example.org/system", "qemu://example.org/system", "lxc:///", ""} {
		if _, err := Connect(uri); err == nil {
			t.Errorf("%q was accepted", uri)
		}
	}
}

func TestDiffHidesPasswords(t *testing.T) {
	before := domainXML("", console+qxl)
	diff, err := diffXML("win", before, enable(t, before, host))
	if err != nil || strings.Contains(diff, "cret") || !strings.Contains(diff, "(hidden)") ||
		!strings.Contains(diff, "\n+    <emulator>/opt/nereid-qemu</emulator>\n") {
		t.Errorf("got %v and\n%s", err, diff)
	}
}

func FuzzDomain(f *testing.F) {
	f.Add(domainXML("", console+qxl))
	f.Add(domainXML(`<q:override><q:device alias='video0'><q:frontend><q:property name='venus' value='true'/></q:frontend></q:device></q:override>`, qxl))
	f.Add(domainXML(`<metadata><n:original xmlns:n='`+namespace+`'><video/></n:original></metadata><memoryBacking/>`, ""))
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Disable(text)
		enabled, _, err := Enable(text, host)
		if err != nil {
			return
		}
		// XML that libvirt would not write may not survive being written again.
		if _, err := parse(enabled); err != nil {
			return
		}
		if _, err := Disable(enabled); err != nil {
			t.Errorf("Disable refuses what Enable made: %v\n%s", err, enabled)
		}
	})
}
