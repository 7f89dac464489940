package store

import "time"

// A Task is work of the store's that compresses or waits for the disk.
type Task struct {
	run    func()
	finish func(now time.Time)
}

// Run does the work. It is called without the lock that guards the store.
func (t *Task) Run() { t.run() }
