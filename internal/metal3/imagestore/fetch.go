package imagestore

import (
	"context"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// maxImageSize ends the download from a source that never stops sending.
const maxImageSize = 4 << 40

// Fetch downloads an image, continuing an interrupted download, and adds it to the store
// once it is verified. It calls started when the source begins to send. Calls for one
// checksum must not overlap.
//
// Whoever names a URL may have no right to read it. So until the body has proved to have
// the checksum, no error tells anything of it: not its checksum, size or any of its bytes.
func (s *Store) Fetch(ctx context.Context, src Source, started func()) error {
	t := &transfer{store: s, src: src, hash: src.checksum.Algorithm.Hash(), started: started}
	path := s.path(partialDir, src.checksum)
	var err error
	t.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err == nil {
		err = errors.Join(t.complete(ctx), t.file.Close())
	}
	if isDiskFull(err) {
		err = &DiskFullError{}
	}
	if t.overflowed || errors.Is(err, ErrDiskFull) || errors.Is(err, ErrChecksum) {
		os.Remove(path)
	}
	if err != nil {
		return err
	}
	if err := os.Rename(path, s.path(imagesDir, src.checksum)); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Join(s.dir, imagesDir))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// transfer appends to a partial file. Its hash and size cover all bytes so far.
type transfer struct {
	store   *Store
	src     Source
	file    *os.File
	hash    hash.Hash
	size    int64
	started func()
	// overflowed is true once the volume has no room for the body. The rest is then only
	// hashed, because to report a full volume for any body would tell its size.
	overflowed bool
}

func (t *transfer) verified() bool {
	return t.size > 0 && hex.EncodeToString(t.hash.Sum(nil)) == t.src.checksum.Hex
}

func (t *transfer) complete(ctx context.Context) error {
	var err error
	t.size, err = io.Copy(t.hash, t.file)
	if err != nil {
		return err
	}
	if t.size > 0 && !t.verified() {
		if err := t.download(ctx); err != nil {
			return err
		}
	}
	// If resuming gave a wrong file, the bytes from before may be at fault.
	if !t.verified() {
		if err := t.restart(); err != nil {
			return err
		}
		if err := t.download(ctx); err != nil {
			return err
		}
	}
	switch {
	case !t.verified():
		return ErrChecksum
	case t.overflowed:
		return &DiskFullError{Size: t.size}
	}
	return t.file.Sync()
}

func (t *transfer) restart() error {
	t.hash.Reset()
	t.size, t.overflowed = 0, false
	return t.file.Truncate(0)
}

// download appends what the source has beyond the file's end. It appends
// nothing if the source is not the one that the file's bytes came from.
func (t *transfer) download(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(t.store.stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()

	earlier, err := t.store.readOrigin(t.src.checksum)
	if err != nil {
		return err
	}
	resp, from, err := t.src.get(ctx, t.size, earlier)
	if err != nil {
		return sourceError(ctx, err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusOK:
		if err := t.restart(); err != nil {
			return err
		}
	case resp.StatusCode == http.StatusRequestedRangeNotSatisfiable && t.size > 0:
		return nil
	case resp.StatusCode != http.StatusPartialContent:
		return statusError(resp.StatusCode)
	case t.size > 0 && earlier != nil && *earlier != from:
		return nil
	}
	if err := t.store.writeOrigin(t.src.checksum, from); err != nil {
		return err
	}
	t.started()
	if !t.store.hasRoom(resp.ContentLength) {
		t.overflowed = true
	}

	buffer := make([]byte, 32<<10)
	for t.size <= maxImageSize {
		n, readErr := resp.Body.Read(buffer)
		stall.Reset(t.store.stallTimeout)
		if err := t.append(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return sourceError(ctx, readErr)
		}
	}
	return ErrChecksum
}

func (t *transfer) append(data []byte) error {
	t.hash.Write(data)
	t.size += int64(len(data))
	if t.overflowed {
		return nil
	}
	_, err := t.file.Write(data)
	if isDiskFull(err) {
		t.overflowed = true
		return t.file.Truncate(0)
	}
	return err
}
