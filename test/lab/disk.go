package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Disk is a small file system that a test can spoil.
type Disk struct {
	lab *Lab
	dir string
}

const diskSize = 4 << 20

// MountStateDir gives the host's state folder a Disk of its own, which goes with the lab.
func (h *Host) MountStateDir() Disk {
	h.lab.t.Helper()
	h.lab.must(os.Mkdir(h.StateDir(), 0o700))
	h.lab.must(unix.Mount("tmpfs", h.StateDir(), "tmpfs", 0, fmt.Sprint("mode=700,size=", diskSize)))
	return Disk{h.lab, h.StateDir()}
}

// Fill takes up all free space.
func (d Disk) Fill() {
	d.lab.t.Helper()
	err := os.WriteFile(filepath.Join(d.dir, "filler"), make([]byte, diskSize+1), 0o600)
	d.lab.must(Expect(errors.Is(err, unix.ENOSPC), "filling %s: %v", d.dir, err))
}

// MakeReadOnly fails if a file is being written.
func (d Disk) MakeReadOnly() {
	d.lab.t.Helper()
	d.lab.must(unix.Mount("", d.dir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
}

// Mend undoes Fill and MakeReadOnly.
func (d Disk) Mend() {
	d.lab.t.Helper()
	d.lab.must(unix.Mount("", d.dir, "", unix.MS_REMOUNT, ""))
	d.lab.must(os.RemoveAll(filepath.Join(d.dir, "filler")))
}
