package bulletin

import "time"

const (
	// The API server keeps an event for an hour, unless it is set up otherwise.
	lifetime = time.Hour
	renewal  = lifetime / 2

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

func (e *entry) isDue(now time.Time) bool {
	writesLeft := burst - int((max(e.repaid.Sub(now), 0)+writeInterval-1)/writeInterval)
	isOld := e.wanted.Lasting && now.Sub(e.written) >= renewal
	switch {
	case !e.isKnown:
		return true
	case e.wanted.Type == e.shown.Type && e.wanted.Reason == e.shown.Reason && e.wanted.Message == e.shown.Message:
		return isOld
	case e.wanted.isWarning() && !e.shown.isWarning():
		// Good news never stays up for want of a write. It takes one that is limited to put it back.
		return true
	case e.wanted.Gist != e.shown.Gist || e.wanted.Reason != e.shown.Reason:
		return writesLeft > 0 || !e.closed.IsZero()
	default:
		// Details leave half of the burst for news.
		return isOld || e.wanted.isWarning() && writesLeft > burst/2
	}
}

// after gives the state once a note has been written.
func (p posted) after(note Note, now time.Time) posted {
	debt := min(max(p.repaid.Sub(now), 0)+writeInterval, burst*writeInterval)
	// kubectl shows the count as repetitions of the message.
	if note.Message != p.shown.Message {
		p.count = 0
	}
	return posted{isKnown: true, shown: note, count: p.count + 1, written: now, repaid: now.Add(debt)}
}
