package relay

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/tenantdir"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/times"
)

// directories opens and closes the tenants' parts of the spool, and tells the quota what
// they hold. Its methods wait for the disk. A tenant's directory is for one at a time.
type directories struct {
	root       string
	quota      *quota
	openTenant func(id tenantID, dir string, opts ...config.Option) (*tenant, error)
	showTenant func(id tenantID, dir string) bool
	log        *slog.Logger
}

func (d *directories) pathOf(id tenantID) string {
	if id == "" {
		return d.root
	}
	return filepath.Join(d.root, tenantdir.Parent, string(id))
}

// list returns the tenants that have a directory, and the one without headers.
func (d *directories) list() ([]tenantID, error) {
	entries, err := os.ReadDir(filepath.Join(d.root, tenantdir.Parent))
	ids := []tenantID{""}
	for _, entry := range entries {
		ids = append(ids, tenantID(entry.Name()))
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return ids, err
}

func (d *directories) open(id tenantID, opts ...config.Option) (*tenant, error) {
	if _, valid := id.headers(); !valid {
		return nil, errors.New("the name of " + d.pathOf(id) + " is not a tenant's headers")
	}
	t, err := d.openTenant(id, d.pathOf(id), opts...)
	if err == nil {
		d.measure(id, t)
	}
	return t, err
}

// close closes a tenant, and returns how many items it leaves in the spool.
func (d *directories) close(ctx context.Context, t *tenant) (spooled int64, err error) {
	spooled, err = t.close(ctx, d.log)
	d.removeIfEmpty(t.id)
	d.measure(t.id, nil)
	return spooled, err
}

// show puts a closed tenant's data on the page, and reports whether there was room.
func (d *directories) show(id tenantID) bool { return d.showTenant(id, d.pathOf(id)) }

func (d *directories) removeIfEmpty(id tenantID) {
	if id == "" {
		return
	}
	// These fail on a directory with data, or with another relay's lock.
	for _, signal := range encode.Signals {
		spool.RemoveOldReceipts(filepath.Join(d.pathOf(id), signal.Name))
		_ = os.Remove(spool.RejectedPath(filepath.Join(d.pathOf(id), signal.Name)))
		_ = os.Remove(filepath.Join(d.pathOf(id), signal.Name))
	}
	_ = os.Remove(d.pathOf(id))
}

// A directory is what a tenant has in the spool, for all signals.
type directory struct {
	id tenantID
	spool.Contents
}

func (d directory) hasData() bool { return !d.Newest.IsZero() }

// measure takes the tenant too, if it is open.
func (d *directories) measure(id tenantID, open *tenant) directory {
	all := directory{id: id}
	for _, signal := range encode.Signals {
		c := spool.Measure(filepath.Join(d.pathOf(id), signal.Name))
		all.Space, all.Newest = all.Space+c.Space, times.Later(all.Newest, c.Newest)
		all.Rejected, all.Notes = append(all.Rejected, c.Rejected...), append(all.Notes, c.Notes...)
	}
	if all.Space > 0 {
		all.Space += spool.Blocks(1) // the tenant's own directory
	}
	var queues []*queue
	if open != nil {
		queues = open.queues
	}
	d.quota.measured(id, all.Space, queues)
	return all
}
