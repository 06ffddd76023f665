package device

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/edid"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
)

const (
	// smallPixels is the largest mode that fits the 16 MiB pool from which the
	// Windows driver takes its frame buffer. A larger one stops Windows.
	smallPixels = 16 << 20 / pixel.Size

	// modeWait is how long a guest's question waits for the viewer's answer,
	// before it gets the last one.
	modeWait = 500 * time.Millisecond
	// firstModeWait applies while there is no last one, and a guess would stay
	// for the whole boot. Linux gives up after 5 s.
	firstModeWait = 4 * time.Second
)

var defaultSize = image.Pt(1280, 800)

// modeCache is guarded by screen.mu.
type modeCache struct {
	small    bool   // the driver gets no mode of over smallPixels
	toldCut  bool   // the log has said so
	first    []Mode // by output: the viewer's first answer, until it gives another
	last     []Mode // the viewer's last answer, or nil
	wanted   bool   // the viewer is to be asked
	overdue  bool   // it is late, so nobody waits for it
	asking   []func([]Mode)
	deadline *time.Timer
}

// withModes calls use, now or later, with a mode for each output. The viewer is
// asked each time, since nothing tells the device when its window is resized.
func (s *screen) withModes(use func([]Mode)) {
	s.mu.Lock()
	m := &s.modes
	m.wanted = true
	s.viewer.poke()
	if s.viewer == nil || m.overdue {
		modes := s.currentModes()
		s.mu.Unlock()
		use(modes)
		return
	}
	defer s.mu.Unlock()
	m.asking = append(m.asking, use)
	if m.deadline == nil {
		wait := modeWait
		if m.last == nil {
			wait = firstModeWait
		}
		m.deadline = time.AfterFunc(wait, func() {
			s.mu.Lock()
			m.overdue = len(m.asking) > 0
			s.mu.Unlock()
			s.answerModes()
		})
	}
}

func (s *screen) answerModes() {
	s.mu.Lock()
	m := &s.modes
	asking, modes := m.asking, s.currentModes()
	if m.deadline != nil {
		m.deadline.Stop()
	}
	m.asking, m.deadline = nil, nil
	s.mu.Unlock()
	for _, use := range asking {
		use(modes)
	}
}

// askModes asks at most once, so that a stream of questions cannot keep frames from the viewer.
func (v *viewer) askModes() error {
	s := v.screen
	if err := v.lock(); err != nil {
		return err
	}
	wanted := s.modes.wanted
	s.modes.wanted = false
	s.mu.Unlock()
	if !wanted {
		return nil
	}
	modes, err := v.display.Modes()
	if err == nil {
		err = v.lock()
	}
	if err != nil {
		return err
	}
	extra := func(modes []Mode) bool {
		return slices.ContainsFunc(modes[min(len(modes), len(s.outputs)):], func(m Mode) bool { return m.Enabled })
	}
	if extra(modes) && !extra(s.modes.last) {
		s.log.Warn("the viewer has more outputs than the device; raise --outputs", "outputs", len(s.outputs))
	}
	s.modes.update(modes)
	again := s.modes.wanted // by a question that this answer may be too old for
	s.mu.Unlock()
	if !again {
		s.answerModes()
	}
	return nil
}

func (m *modeCache) update(modes []Mode) {
	if m.last == nil {
		m.first = slices.Clone(modes)
	}
	for i := range min(len(modes), len(m.first)) {
		if first := &m.first[i]; first.Rect.Empty() || first.Rect.Size() != modes[i].Rect.Size() {
			*first = Mode{}
		}
	}
	m.last, m.overdue = modes, false
}

// SetDriverFeatures tells the device which feature bits the guest's driver took.
// The Windows driver is the only one known to take blobs but not the EDID.
func (d *Device) SetDriverFeatures(features uint64) {
	windows := features&(virtiogpu.FeatureResourceBlob|virtiogpu.FeatureEDID) == virtiogpu.FeatureResourceBlob
	d.windows.Store(windows)
	s := d.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	s.modes.small = !s.largeModes && windows
}

// currentModes turns every output on if there never was a viewer.
func (s *screen) currentModes() []Mode {
	modes := make([]Mode, len(s.outputs))
	for i := range modes {
		switch last := s.modes.last; {
		case last == nil:
			size := s.fit(s.resolution)
			modes[i] = Mode{image.Rectangle{Max: size}.Add(image.Pt(i*size.X, 0)), true}
		case i < len(last) && last[i].Enabled:
			size := last[i].Rect.Size()
			if i < len(s.modes.first) && s.modes.first[i].Enabled {
				size = cmp.Or(s.resolution, size)
			}
			modes[i] = last[i]
			modes[i].Rect.Max = modes[i].Rect.Min.Add(s.fit(size))
		}
	}
	return modes
}

// fit shrinks a size to one that the driver is offered, keeping its shape.
func (s *screen) fit(size image.Point) image.Point {
	if size.X <= 0 || size.Y <= 0 {
		return defaultSize
	}
	size = shrink(size, maxSurface/pixel.Size)
	if !s.modes.small {
		return size
	}
	small := shrink(size, smallPixels)
	if small != size && !s.modes.toldCut {
		s.modes.toldCut = true
		s.log.Warn("the Windows driver is reported to crash in modes of over 16 MiB, so it gets a smaller one; --large-modes lifts this limit",
			"wanted", fmt.Sprintf("%dx%d", size.X, size.Y), "offered", fmt.Sprintf("%dx%d", small.X, small.Y))
	}
	return small
}

func shrink(size image.Point, pixels float64) image.Point {
	w, h := float64(size.X), float64(size.Y)
	scale := min(1, math.Sqrt(pixels/(w*h)), maxSide/w, maxSide/h)
	return image.Pt(max(int(w*scale), 1), max(int(h*scale), 1))
}

// edidOptions describes a monitor that prefers a size. The caller does not hold s.mu.
func (s *screen) edidOptions(size image.Point) edid.Options {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size == (image.Point{}) { // the output is not connected
		size = s.fit(s.resolution)
	}
	options := edid.Options{Width: size.X, Height: size.Y}
	if s.modes.small {
		options.MaxPixels = smallPixels
	}
	return options
}

func (d *Device) getDisplayInfo(r *request) error {
	if err := r.needRoom(virtiogpu.Size[virtiogpu.DisplayInfo]()); err != nil {
		return err
	}
	reply := d.hold(r)
	d.screen.withModes(func(modes []Mode) {
		var info virtiogpu.DisplayInfo
		for i, m := range modes {
			if m.Enabled {
				info.Modes[i] = virtiogpu.DisplayOne{Enabled: 1, Rect: virtiogpu.Rect{
					X: uint32(m.Rect.Min.X), Y: uint32(m.Rect.Min.Y), Width: uint32(m.Rect.Dx()), Height: uint32(m.Rect.Dy()),
				}}
			}
		}
		d.replies.finish(reply, virtiogpu.OKDisplayInfo, virtiogpu.Append(nil, info))
	})
	return nil
}

// getEDID answers whether or not the guest took the feature: Windows does not.
func (d *Device) getEDID(r *request, m virtiogpu.GetEDID) error {
	i, err := d.output(m.Scanout)
	if err != nil {
		return err
	}
	if err := r.needRoom(virtiogpu.Size[virtiogpu.EDID]()); err != nil {
		return err
	}
	reply := d.hold(r)
	d.screen.withModes(func(modes []Mode) {
		options := d.screen.edidOptions(modes[i].Rect.Size())
		options.RefreshRate, options.Serial = d.cfg.RefreshRate, m.Scanout+1
		var body virtiogpu.EDID
		body.Size = uint32(copy(body.Data[:], edid.Generate(options)))
		d.replies.finish(reply, virtiogpu.OKEDID, virtiogpu.Append(nil, body))
	})
	return nil
}
