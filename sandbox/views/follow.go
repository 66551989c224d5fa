package views

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lookAgain is for changes of which the kernel says nothing, as on NFS.
	lookAgain = time.Second
	// tryAgain is for a file that is being written. The kernel reports its closing a moment too early.
	tryAgain = 20 * time.Millisecond
)

// Follow renews the views until Close. If a file cannot be covered, it calls end, which must end
// the command.
func (s *Set) Follow(end func(error)) {
	if s.IsEmpty() {
		return
	}
	s.mu.Lock()
	s.end = end
	s.mu.Unlock()
	if s.isStale() {
		s.renew()
	}
	s.following.Go(func() {
		for next := time.Now().Add(lookAgain); ; {
			hasChanged, err := s.changes.await(next)
			if err != nil {
				return
			}
			s.replacements.catchUp()
			if !hasChanged && time.Now().Before(next) {
				continue
			}
			next = time.Now().Add(lookAgain)
			if (hasChanged || s.isStale()) && !s.renew() {
				next = time.Now().Add(tryAgain)
			}
		}
	})
}

func (s *Set) isStale() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.files, (*source).isStale)
}

// renew tells whether it is done, or has left a file that is being written.
func (s *Set) renew() (isDone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end == nil {
		return true
	}
	// The kernel drops the mount over a file that is replaced, so the last view goes back first.
	err, isDone := s.cover(), true
	for _, file := range s.files {
		last := file.view
		isRead, failure := file.reread()
		if failure != nil {
			s.warn(fmt.Errorf("warning: the command goes on reading %s as it was: %w", file.Path, failure))
		}
		s.replacements.take(file.handle)
		isDone = isDone && isRead
		if err == nil && file.view != last {
			err = s.cover()
		}
	}
	if err != nil {
		s.end(fmt.Errorf("a file that holds values was replaced and cannot be covered again, so the command is ended: %w", err))
		s.end = nil
	}
	return isDone
}

// MayRefuse is false of a file that Refuses would pass at once.
func (s *Set) MayRefuse(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) != nil || s.replacements.suspects(file, inodeOf(stat), handleOf(file))
}

// Refuses decides on a file that a thread of the command is waiting to open. If that is a real file,
// the thread opens its path again once the view is there.
func (s *Set) Refuses(file *os.File, thread int) bool {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Dev == s.mounts.device {
		return err != nil
	}
	id := handleOf(file)
	if !s.replacements.refuses(file, inodeOf(stat), id) {
		return false
	}
	if s.retries.isFirst(thread, id) {
		s.renew()
		if pidNamespace(thread) == s.replacements.sandbox { // the number may have passed on
			repeatCall(thread)
		}
	}
	return true
}
