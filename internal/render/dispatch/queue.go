package dispatch

// QueueDirect queues the draw calls at the start of buf, and returns their size. It stops at any
// command that needs Execute. buf must be private, and stay as it is until Sync or Flush.
func (s *Stream) QueueDirect(buf []byte) int {
	s.enter()
	n := s.queueDirect(buf)
	if n > 0 {
		s.pin(buf)
	}
	return n
}
