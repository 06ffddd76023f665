// Package control is the protocol between a test and the agent in its guest: one JSON object a
// line, over a virtio serial port.
package control

// Names that the two ends share.
const (
	// Port is the name of the virtio serial port.
	Port = "nereid.agent"
	// Agent is where u-root's init looks for the program to run.
	Agent = "/bin/uinit"
	// Modules is the guest's folder of kernel modules. NAME.list names the files that NAME needs.
	Modules = "/modules"
	// BootModules is the file that names the modules to load at boot.
	BootModules = Modules + "/boot"
	// Debian is both the 9p tag of the rig's root and its mount point in the guest.
	Debian = "/debian"
)

// Request starts a process, or acts on the one that an earlier request with the same ID started.
type Request struct {
	ID         int      `json:"id"`
	Args       []string `json:"args,omitempty"`
	InDebian   bool     `json:"in_debian,omitempty"`
	Input      []byte   `json:"input,omitempty"`
	CloseInput bool     `json:"close_input,omitempty"`
	Signal     int      `json:"signal,omitempty"`
}

// Event tells of a process, or that the guest has booted.
type Event struct {
	Booted bool   `json:"booted,omitempty"`
	ID     int    `json:"id,omitempty"`
	Output []byte `json:"output,omitempty"`
	Exited bool   `json:"exited,omitempty"`
	Status int    `json:"status,omitempty"`
}
