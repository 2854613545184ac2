package imagestore

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Errors that Fetch wraps.
var (
	ErrChecksum = errors.New("checksum mismatch")
	ErrDiskFull = errors.New("the image store's volume is full")
)

// Fetch downloads an image, continuing an interrupted download, and adds it to
// the store once it is verified. It calls progress as bytes arrive, with a total
// of 0 if that is unknown. Calls for one checksum must not overlap.
func (s *Store) Fetch(ctx context.Context, src Source, progress func(stored, total int64)) error {
	path := s.path(partialDir, src.checksum)
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err == nil {
		t := transfer{store: s, src: src, file: f, hash: src.checksum.Algorithm.Hash(), progress: progress}
		err = errors.Join(t.complete(ctx), f.Close())
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = ErrDiskFull
	}
	if errors.Is(err, ErrDiskFull) || errors.Is(err, ErrChecksum) {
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

// transfer appends to a partial file. Its hash and size always cover the whole file.
type transfer struct {
	store    *Store
	src      Source
	file     *os.File
	hash     hash.Hash
	size     int64
	progress func(stored, total int64)
}

func (t *transfer) sum() string    { return hex.EncodeToString(t.hash.Sum(nil)) }
func (t *transfer) verified() bool { return t.size > 0 && t.sum() == t.src.checksum.Hex }

func (t *transfer) complete(ctx context.Context) (err error) {
	if t.size, err = io.Copy(t.hash, t.file); err != nil {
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
	if !t.verified() {
		return fmt.Errorf("%w: the source sent %d bytes with %s:%s", ErrChecksum, t.size, t.src.checksum.Algorithm, t.sum())
	}
	return t.file.Sync()
}

func (t *transfer) restart() error {
	t.hash.Reset()
	t.size = 0
	return t.file.Truncate(0)
}

// download appends what the source has beyond the file's end.
func (t *transfer) download(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(t.store.stallTimeout, func() {
		cancel(fmt.Errorf("the source sent nothing for %v", t.store.stallTimeout))
	})
	defer stall.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, t.src.url, nil)
	if err != nil {
		return err
	}
	if t.size > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", t.size))
	}
	resp, err := t.src.client.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err // Leave out the URL, which may hold a secret signature.
	} else if err != nil {
		return err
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
		return fmt.Errorf("the source answered %s", resp.Status)
	}

	var total int64
	if resp.ContentLength > 0 {
		total = t.size + resp.ContentLength
		var volume syscall.Statfs_t
		if err := syscall.Statfs(t.store.dir, &volume); err != nil {
			return err
		}
		if free := volume.Bavail * uint64(volume.Bsize); free < uint64(resp.ContentLength) {
			return fmt.Errorf("%w: the image needs %d MiB more", ErrDiskFull, (uint64(resp.ContentLength)-free)>>20+1)
		}
	}
	arrived := writerFunc(func(p []byte) (int, error) {
		stall.Reset(t.store.stallTimeout)
		t.size += int64(len(p))
		t.progress(t.size, total)
		return len(p), nil
	})
	_, err = io.Copy(io.MultiWriter(t.file, t.hash, arrived), resp.Body)
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
