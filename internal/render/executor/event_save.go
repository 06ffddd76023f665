package executor

import "errors"

// save also returns the number that it has given each arm.
func (e *Events) save() (all savedEvents, numbers map[*Arm]uint32) {
	e.mu.Lock()
	defer e.mu.Unlock()
	numbers = map[*Arm]uint32{nil: 0}
	number := func(arms ...*Arm) (list []uint32) {
		for _, a := range arms {
			if _, known := numbers[a]; !known {
				all.Arms = append(all.Arms, savedArm{a.token, a.claimed, a.fired})
				numbers[a] = uint32(len(all.Arms))
			}
			list = append(list, numbers[a])
		}
		return list
	}
	for token, ev := range e.byToken {
		all.Tokens = append(all.Tokens, savedToken{token, uint32(ev.registered), number(ev.arms...), number(ev.early)[0]})
	}
	for _, t := range e.timelines {
		if len(t.arms)+len(t.fences) > 0 {
			all.Timelines = append(all.Timelines, savedTimeline{uint8(t.index), number(t.arms...), t.fences})
		}
	}
	return all, numbers
}

// restore returns the arms by their numbers.
func (e *Events) restore(all savedEvents) (arms []*Arm, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	arms = []*Arm{nil}
	for _, a := range all.Arms {
		arms = append(arms, &Arm{token: a.Token, claimed: a.Claimed, fired: a.Fired})
	}
	find := func(numbers ...uint32) (list []*Arm) {
		for _, n := range numbers {
			if n == 0 || int(n) >= len(arms) {
				err = errors.New("an event has no such arm")
				return nil
			}
			list = append(list, arms[n])
		}
		return list
	}
	for _, t := range all.Tokens {
		ev := &event{registered: int(t.Registered), arms: find(t.Arms...)}
		if e.byToken[t.Token] = ev; int(t.Early) < len(arms) {
			ev.early = arms[t.Early]
		}
	}
	for _, saved := range all.Timelines {
		if int(saved.Index) >= len(e.timelines) {
			return nil, errors.New("an event has no such timeline")
		}
		t := &e.timelines[saved.Index]
		t.fences = saved.Fences
		for _, a := range find(saved.Arms...) {
			e.queue(t, a)
		}
	}
	return arms, err
}
