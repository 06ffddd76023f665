package pci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// claim finds the device and binds it to uio_pci_generic.
func (d *Device) claim() error {
	paths, err := filepath.Glob("/sys/bus/pci/devices/*")
	if err != nil {
		return err
	}
	for _, path := range paths {
		vendor, _ := os.ReadFile(path + "/vendor")
		device, _ := os.ReadFile(path + "/device")
		if string(vendor) == "0x1af4\n" && string(device) == "0x1050\n" {
			d.path = path
			break
		}
	}
	if d.path == "" {
		return errors.New("there is no such device")
	}
	name := []byte(filepath.Base(d.path))
	if err := os.WriteFile(d.path+"/driver_override", []byte("uio_pci_generic"), 0); err != nil {
		return err
	}
	if err := os.WriteFile(d.path+"/driver/unbind", name, 0); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.WriteFile("/sys/bus/pci/drivers/uio_pci_generic/bind", name, 0); err != nil {
		return fmt.Errorf("%w; is uio_pci_generic loaded?", err)
	}
	uio, err := os.ReadDir(d.path + "/uio")
	if err != nil || len(uio) == 0 {
		return errors.Join(errors.New("it has no UIO node"), err)
	}
	if d.uio, err = os.OpenFile("/dev/"+uio[0].Name(), os.O_RDWR, 0); err != nil {
		return err
	}
	d.config, err = os.OpenFile(d.path+"/config", os.O_RDWR, 0)
	return err
}

// findStructures maps the registers and the window.
func (d *Device) findStructures() error {
	var config [256]byte
	if _, err := io.ReadFull(d.config, config[:]); err != nil {
		return err
	}
	window, err := d.Find(config, func(p Place) (Registers, error) {
		part, err := d.mapPart(p)
		return registers(part), err
	})
	if err == nil && window.Size > 0 {
		d.window, err = d.mapPart(window)
	}
	return err
}

func (d *Device) mapPart(p Place) ([]byte, error) {
	bar, offset, size := p.BAR, p.Offset, p.Size
	if bar >= len(d.bars) {
		return nil, fmt.Errorf("there is no BAR %d", bar)
	}
	if d.bars[bar] == nil {
		f, err := os.OpenFile(fmt.Sprintf("%s/resource%d", d.path, bar), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		defer unixfd.Close(f)
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		if d.bars[bar], err = unixfd.Map(f, 0, uint64(info.Size())); err != nil {
			return nil, err
		}
	}
	if total := uint64(len(d.bars[bar])); offset > total || size > total-offset {
		return nil, fmt.Errorf("%d bytes at %#x are outside BAR %d", size, offset, bar)
	}
	return d.bars[bar][offset : offset+size], nil
}

// pin allocates memory that stays in place, and looks up where that is.
func (d *Device) pin(size int) (err error) {
	// Compaction moves even locked pages, unless told not to.
	if err := os.WriteFile("/proc/sys/vm/compact_unevictable_allowed", []byte("0"), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	d.ram, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	if err := unix.Mlock(d.ram); err != nil {
		return os.NewSyscallError("mlock", err)
	}
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return err
	}
	defer unixfd.Close(pagemap)
	entries := make([]byte, (size+frontend.PageSize-1)/frontend.PageSize*8)
	if _, err := pagemap.ReadAt(entries, int64(address(d.ram)/frontend.PageSize*8)); err != nil {
		return err
	}
	for ; len(entries) > 0; entries = entries[8:] {
		frame := binary.LittleEndian.Uint64(entries) & (1<<55 - 1)
		if frame == 0 {
			return errors.New("physical addresses are hidden; run as root")
		}
		d.frames = append(d.frames, frame*frontend.PageSize)
	}
	return nil
}
