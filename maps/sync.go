package maps

import (
	"errors"
	"slices"
	"time"
)

// Sync makes the maps equal to d, and writes only what differs. A secret or pod that is refused is
// reported as an ItemError, and the rest takes effect. It is treated as absent, except that a fault
// in a value or a placeholder leaves pods with what they had.
//
// Only the holder of the loader's lock may call it, always on the same State. If it is killed,
// each binding has either its old or its new secret, whole, and the next Sync finishes the work.
func (s *State) Sync(d Desired) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	return s.sync(d)
}

// NoteNew says that the maps have just been made, which saves the first Sync a search of them all.
func (s *State) NoteNew() {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.isNew = true
}

// Resync is Sync that first reads the maps again, and so repairs what anyone else did to them.
func (s *State) Resync(d Desired) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mirror = nil
	return s.sync(d)
}

func (s *State) sync(d Desired) error {
	refused, err := s.syncOnce(d)
	if err == nil && slices.ContainsFunc(refused, func(err error) bool { return errors.Is(err, errFull) }) {
		// New entries are written before old ones are deleted, so there may be room now.
		refused, err = s.syncOnce(d)
	}
	if err != nil {
		s.mirror = nil
	} else {
		err = s.syncDNS(d.DNS, time.Now())
	}
	return errors.Join(append([]error{err}, refused...)...)
}

func (s *State) syncOnce(d Desired) (refused []error, err error) {
	if s.mirror == nil {
		if s.mirror, err = readMirror(s); err != nil {
			return nil, err
		}
		s.mirror.purged, s.isNew = s.isNew, false
	}
	p := newPass(s)
	pods := p.admitPods(d.Pods)
	// Each step writes only what the steps before it have prepared the ground for.
	if err := p.trustProxies(d.Proxies); err != nil {
		return p.refused, err
	}
	if err := p.addSecrets(p.admitSecrets(d.Secrets, pods)); err != nil {
		return p.refused, err
	}
	for _, pod := range pods {
		if err := p.addPod(pod); err != nil {
			return p.refused, err
		}
	}
	return p.refused, p.removeRest()
}
