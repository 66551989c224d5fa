package mirror

import (
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
)

// store is what a reflector writes to.
type store[T Object] struct {
	Options[T]
	objects cache.Store
	synced  atomic.Pointer[time.Time]
}

func (s *store[T]) trim(item any) T {
	object := item.(T)
	object.SetManagedFields(nil)
	if s.Trim != nil {
		s.Trim(object)
	}
	return object
}

func (s *store[T]) Add(item any) error { return s.Update(item) }

func (s *store[T]) Update(item any) error {
	previous, _, _ := s.objects.Get(item)
	before, _ := previous.(T)
	after := s.trim(item)
	defer s.Changed(before, after)
	return s.objects.Update(after)
}

func (s *store[T]) Delete(item any) error {
	var none T
	previous, _, _ := s.objects.Get(item)
	before, _ := previous.(T)
	defer s.Changed(before, none)
	return s.objects.Delete(item)
}

func (s *store[T]) Replace(items []any, version string) error {
	for _, item := range items {
		s.trim(item)
	}
	if err := s.objects.Replace(items, version); err != nil {
		return err
	}
	s.synced.CompareAndSwap(nil, new(time.Now()))
	var none T
	s.Changed(none, none)
	return nil
}

func (s *store[T]) Resync() error { return nil }
