package doctor

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/operator/libvirt"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/sys/listen"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// checkRunning looks at the VM's own device, which also lives under the host's
// AppArmor or SELinux label and device cgroup, as the trial does not.
func checkRunning(ctx context.Context, cfg Config) []Result {
	const check = "VM"
	if cfg.VM == "" {
		return nil
	}
	running, err := machine.Find(cfg.VM)
	if err != nil && cfg.QMP == server.Off {
		return []Result{{check, Warn, "its device cannot be looked at, since it has no QMP socket", "remove qmp = off from its settings"}}
	}
	if live, _ := listen.Live(cfg.QMP); err != nil && live {
		running.Socket, err = cfg.QMP, nil
	}
	if err != nil {
		return []Result{{check, Warn, fmt.Sprintf("%q has no running device to look at", cfg.VM), startCure(cfg.State)}}
	}
	journal := "read its log, which 'nereid report' collects"
	if _, err := exec.LookPath("journalctl"); err == nil {
		journal = "read its log, under libvirt with: journalctl " + qemuargs.Command{"NEREID_VM=" + cfg.VM}.String()
	}
	info, capsets, err := Describe(ctx, running.Socket)
	if err != nil {
		return []Result{{check, Fail, err.Error(), journal}}
	}
	results := []Result{{check, OK, fmt.Sprintf("its device runs as pid %d, with %d contexts", info.PID, info.Contexts), ""}}
	if cfg.D3D11 && !slices.ContainsFunc(capsets, func(s qapi.Capset) bool { return capset.ID(s.ID) == capset.Neptune }) {
		results = append(results, Result{check, Fail, "its device started without Direct3D", journal})
	}
	for _, p := range info.Plugins {
		if p.Software {
			results = append(results, Result{check, Warn, "its device renders in software: " + p.Description,
				"if a GPU was found above, the VM's label or device cgroup hides it; see cgroup_device_acl in libvirt's qemu.conf"})
		}
	}
	c, err := console.Dial(ctx, running.Socket, false)
	if err != nil {
		return append(results, Result{check, Fail, err.Error(), journal})
	}
	defer func() { _ = c.Close() }()
	contexts, err := console.Contexts(ctx, c)
	if err != nil {
		return append(results, Result{check, Fail, err.Error(), journal})
	}
	for _, x := range contexts {
		if state := device.ContextState(x.State); state == device.ContextCrashed || state == device.ContextHung {
			results = append(results, Result{check, Warn, fmt.Sprintf("context %d (%s) has %s: %s", x.ID, x.Name, state, x.Cause),
				"restart that program; to report it, record it with 'nereid ctl trace-start'"})
		}
	}
	return results
}

// startCure says how a VM that has no device gets one. Only a start from shut off adds a device.
func startCure(state libvirt.State) string {
	switch state {
	case libvirt.Running:
		return "the domain is running without it; shut the guest down, start it again, and check again"
	case libvirt.Saved:
		return "the domain is saved with the devices that it had; start it, shut the guest down, start it again, and check again"
	case libvirt.ShutOff:
		return "start the domain and check again"
	}
	return "shut the VM down if it runs, start it with Nereid, and check again; 'nereid ctl list' shows the names"
}
