package bulletin

import "time"

const (
	// Lifetime is how long the API server keeps an event, unless it is set up otherwise.
	Lifetime = time.Hour
	// Renewal is how often a lasting note is written again.
	Renewal = Lifetime / 2

	// An event may be written burst times at once, and then once in each writeInterval.
	burst         = 8
	writeInterval = 5 * time.Minute
)

// entry is one event.
type entry struct {
	subject Subject
	topic   string
	wanted  Note
	closed  time.Time
	posted
}

// posted is what the API server has.
type posted struct {
	isKnown bool // false while an earlier process may have written it
	shown   Note
	count   int32
	written time.Time
	repaid  time.Time // when the whole burst is there again
	retryAt time.Time
}

func (p posted) debt(now time.Time) time.Duration { return max(p.repaid.Sub(now), 0) }

func (e *entry) isDue(now time.Time) bool {
	writesLeft := burst - int((e.debt(now)+writeInterval-1)/writeInterval)
	switch {
	case !e.isKnown, e.wanted.Lasting && now.Sub(e.written) >= Renewal:
		return true
	case e.wanted.Reason == e.shown.Reason && e.wanted.Message == e.shown.Message:
		return false
	case e.wanted.Faults > e.shown.Faults:
		// Good news never stays up for want of a write. It takes one that is limited to put it back.
		return true
	case e.wanted.Reason != e.shown.Reason || e.wanted.Gist != e.shown.Gist:
		return writesLeft > 0 || !e.closed.IsZero()
	default:
		// Details leave half of the burst for news.
		return e.wanted.Faults > 0 && writesLeft > burst/2
	}
}

// after gives the state once a note has been written.
func (p posted) after(note Note, now time.Time) posted {
	// kubectl shows the count as repetitions of the message.
	if note.Message != p.shown.Message {
		p.count = 0
	}
	return posted{isKnown: true, shown: note, count: p.count + 1, written: now, repaid: now.Add(p.debt(now) + writeInterval)}
}
