package dispatch

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// QueueDirect queues the draw calls at the start of buf, and returns their size. It stops at any
// command that needs Execute. buf must be private, and stay as it is until Sync or Flush.
func (s *Stream) QueueDirect(buf []byte) int {
	s.enter()
	n := s.queueDirect(buf)
	if n > 0 {
		s.queued(buf[:n])
	}
	return n
}

// QueueOn is QueueDirect for the calls on one recorder, which Family.Queued is not told of.
func (s *Stream) QueueOn(id d3d.ID, buf []byte) int {
	s.enter()
	s.only = id
	n := s.queueDirect(buf)
	if s.only = 0; n > 0 {
		s.pin(buf[:n])
	}
	return n
}

// queued follows each run of the draw path.
func (s *Stream) queued(run []byte) {
	if s.pin(run); s.metDeferred {
		s.reportDeferred(run)
	}
}

// reportDeferred gives Family.Queued the parts of a run that are for deferred contexts.
func (s *Stream) reportDeferred(run []byte) {
	last := s.buckets.find(s.targetID)
	s.metDeferred = last != nil && last.Info.Deferred
	if s.family.Queued == nil {
		return
	}
	for len(run) > 0 {
		id, n := le.Uint64(run[8:]), len(run)
		if s.retargeted {
			for n = 0; n < len(run) && le.Uint64(run[n+8:]) == id; {
				n += int(le.Uint32(run[n+16:]))
			}
		}
		if o := s.buckets.find(d3d.ID(id)); o != nil && o.Info.Deferred {
			s.family.Queued(o, run[:n])
		}
		run = run[n:]
	}
	s.retargeted = false
}
