// Package qtest drives a real QEMU's virtio-gpu device with no guest, through QEMU's
// qtest protocol (system/qtest.c). It stands in for the firmware and the processor,
// so a machine starts at once and spends no time on emulation.
package qtest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/frontend/pci"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Slot is the PCI slot that the device must be given, as in -device virtio-gpu-pci,addr=2.
const Slot = 2

const (
	ramSize  = 256 << 20
	ramStart = 1 << 20 // above the holes of a PC
	patience = 2 * time.Minute
)

// barAddress has room for a VGA device's memory, the registers and a window of 256 GiB.
var barAddress = [...]uint64{0: 0xe000_0000, 2: 0xf000_0000, 4: 1 << 38}

// Machine is a QEMU under qtest. It implements frontend.Transport. After a failure
// its registers read as 0, and the driver's commands fail.
type Machine struct {
	pci.Function

	socket  *net.UnixListener
	ramFile *os.File
	ram     []byte
	window  uint64 // its address

	mu      sync.Mutex // held for a command and its answer
	conn    net.Conn
	answers chan string

	raised   chan struct{}
	listener atomic.Pointer[frontend.Listener]
	workers  sync.WaitGroup
}

// New makes a machine's RAM, and its socket in dir. Start a QEMU with Args, and then call Accept.
func New(dir string) (m *Machine, err error) {
	m = &Machine{answers: make(chan string), raised: make(chan struct{}, 1)}
	if m.ramFile, err = unixfd.Memfd("qtest-ram", ramSize); err != nil {
		return nil, err
	}
	if m.ram, err = unixfd.Map(m.ramFile, 0, ramSize); err == nil {
		m.socket, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "qtest")})
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Args returns QEMU's options for all but the device and the displays.
func (m *Machine) Args() []string {
	return []string{
		"-nodefaults", "-machine", "q35,memory-backend=ram", "-accel", "qtest",
		"-object", fmt.Sprintf("memory-backend-file,id=ram,share=on,size=%d,mem-path=/proc/%d/fd/%d", ramSize, os.Getpid(), m.ramFile.Fd()),
		"-qtest", "unix:" + m.socket.Addr().String(), "-qtest-log", "none",
	}
}

// Accept waits for QEMU, and sets up the device.
func (m *Machine) Accept() (err error) {
	if err := m.socket.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if m.conn, err = m.socket.Accept(); err != nil {
		return err
	}
	m.workers.Go(m.read)
	if _, err := m.command("irq_intercept_in ioapic"); err != nil {
		return err
	}
	if err := m.PlaceBARs(); err != nil {
		return err
	}
	var config [256]byte
	for at := 0; at < len(config); at += 4 {
		value, err := m.config(at, "inl 0xcfc")
		if err != nil {
			return err
		}
		binary.LittleEndian.PutUint32(config[at:], uint32(value))
	}
	window, err := m.Find(config, func(p pci.Place) (pci.Registers, error) { return registers{m, barAddress[p.BAR] + p.Offset}, nil })
	if err == nil {
		m.window = barAddress[window.BAR] + window.Offset
		m.workers.Go(m.handleInterrupts)
	}
	return err
}

// PlaceBARs does the firmware's part, which a system reset undoes.
func (m *Machine) PlaceBARs() error {
	const command, memoryAndBusMaster, firstBAR = 4, 6, 0x10
	var errs []error
	write := func(at int, value uint32) {
		_, err := m.config(at, fmt.Sprintf("outl 0xcfc %#x", value))
		errs = append(errs, err)
	}
	write(firstBAR, uint32(barAddress[0]))
	for _, bar := range []int{2, 4} { // both have 64 bits
		write(firstBAR+4*bar, uint32(barAddress[bar]))
		write(firstBAR+4*bar+4, uint32(barAddress[bar]>>32))
	}
	write(command, memoryAndBusMaster)
	return errors.Join(errs...)
}

// config selects a word of the device's configuration space, and runs a command on it.
func (m *Machine) config(at int, access string) (uint64, error) {
	if err := m.Out(0xcf8, uint32(1<<31|Slot<<11|at)); err != nil {
		return 0, err
	}
	return m.command(access)
}

func (m *Machine) read() {
	defer close(m.answers)
	defer close(m.raised)
	for lines := bufio.NewScanner(m.conn); lines.Scan(); {
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "IRQ raise"):
			select {
			case m.raised <- struct{}{}:
			default:
			}
		case !strings.HasPrefix(line, "IRQ"):
			m.answers <- line
		}
	}
}

func (m *Machine) handleInterrupts() {
	for range m.raised {
		if queues, _ := m.TakeInterrupt(); queues && m.listener.Load() != nil {
			(*m.listener.Load()).Interrupt(frontend.ControlQueue)
			(*m.listener.Load()).Interrupt(frontend.CursorQueue)
		}
	}
	if l := m.listener.Load(); l != nil {
		(*l).Lost(errors.New("QEMU has gone"))
	}
}

// command returns the number in a command's answer, or 0 if it has none.
func (m *Machine) command(line string) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, err := fmt.Fprintln(m.conn, line); err != nil {
		return 0, err
	}
	giveUp := time.AfterFunc(patience, func() { _ = m.conn.Close() })
	defer giveUp.Stop()
	answer := <-m.answers
	if answer == "OK" {
		return 0, nil
	}
	value, err := strconv.ParseUint(strings.TrimPrefix(answer, "OK "), 0, 64)
	if err != nil {
		return 0, fmt.Errorf("QEMU answered %q with %q", line, answer)
	}
	return value, nil
}

type registers struct {
	m       *Machine
	address uint64
}

var widths = map[int]string{1: "b", 2: "w", 4: "l"}

func (r registers) Load(at, width int) uint32 {
	value, _ := r.m.command(fmt.Sprintf("read%s %#x", widths[width], r.address+uint64(at)))
	return uint32(value)
}

func (r registers) Store(at, width int, value uint32) {
	_, _ = r.m.command(fmt.Sprintf("write%s %#x %#x", widths[width], r.address+uint64(at), value))
}

// WindowAt returns the host-visible window from offset on, as the guest sees it.
func (m *Machine) WindowAt(offset uint64) pci.Registers { return registers{m, m.window + offset} }

// Out writes a word to an I/O port.
func (m *Machine) Out(port uint16, value uint32) error {
	_, err := m.command(fmt.Sprintf("outl %#x %#x", port, value))
	return err
}

// RAM implements frontend.Transport.
func (m *Machine) RAM() []byte { return m.ram[ramStart:] }

// Addr implements frontend.Transport.
func (m *Machine) Addr(offset uint64) uint64 { return ramStart + offset }

// Window implements frontend.Transport. Only WindowAt reaches the window.
func (m *Machine) Window() []byte { return nil }

// Start implements frontend.Transport.
func (m *Machine) Start(features uint64, rings [2]frontend.Ring, l frontend.Listener) error {
	m.listener.Store(&l)
	return m.StartQueues(features, rings)
}

// Close hangs up and frees the RAM, which nobody may touch again.
func (m *Machine) Close() {
	if m.socket != nil {
		_ = m.socket.Close()
	}
	if m.conn != nil {
		_ = m.conn.Close()
	}
	m.workers.Wait()
	unixfd.Unmap(m.ram)
	unixfd.Close(m.ramFile)
}
