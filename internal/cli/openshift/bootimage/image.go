// Package bootimage reads and replaces the Ignition config in a CoreOS live ISO or PXE initrd.
//
// Both hold it as the file config.ign in a gzipped cpio archive. In an ISO that archive is
// at the start of the file images/ignition.img. In an initrd it is the last of several archives.
package bootimage

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cavaliergopher/cpio"
)

const (
	configName = "config.ign"
	// maxArchive bounds the archive, both packed and unpacked.
	maxArchive = 16 << 20
)

var gzipMagic = []byte{0x1f, 0x8b, 0x08}

// Image is an ISO or an initrd.
type Image struct {
	path string
	// offset is where the archive begins.
	offset int64
	// room is the size of an ISO's space for the archive. It is 0 for an initrd, which can grow.
	room    int
	members []member
}

// member is an entry of the archive.
type member struct {
	header *cpio.Header
	data   []byte
}

// OpenInitrd finds the Ignition config at the end of an initrd.
func OpenInitrd(path string) (*Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	start := max(size-maxArchive, 0)
	tail := make([]byte, size-start)
	if _, err := f.ReadAt(tail, start); err != nil {
		return nil, err
	}
	// The magic number also occurs by chance in compressed data, so try each place that has it.
	for at := bytes.LastIndex(tail, gzipMagic); at >= 0; at = bytes.LastIndex(tail[:at], gzipMagic) {
		if members, err := unpack(tail[at:]); err == nil {
			return &Image{path: path, offset: start + int64(at), members: members}, nil
		}
	}
	return nil, errNoConfig
}

var errNoConfig = errors.New("holds no Ignition config in the form that the installer writes: create it again, and run anyvip before any other tool changes it")

// unpack reads an archive that has the config in it, and nothing but padding after it.
func unpack(packed []byte) ([]member, error) {
	rest := bytes.NewBuffer(packed)
	unzipped, err := gzip.NewReader(rest)
	if err != nil {
		return nil, errNoConfig
	}
	unzipped.Multistream(false)
	archive, err := io.ReadAll(io.LimitReader(unzipped, maxArchive))
	if err != nil || len(bytes.Trim(rest.Bytes(), "\x00")) > 0 {
		return nil, errNoConfig
	}

	var members []member
	entries := cpio.NewReader(bytes.NewReader(archive))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) && slices.ContainsFunc(members, member.isConfig) {
			return members, nil
		}
		if err != nil {
			return nil, errNoConfig
		}
		data, err := io.ReadAll(entries)
		if err != nil {
			return nil, errNoConfig
		}
		members = append(members, member{header, data})
	}
}

func (m member) isConfig() bool { return m.header.Name == configName }

// Ignition returns the image's Ignition config.
func (i *Image) Ignition() []byte {
	return i.members[slices.IndexFunc(i.members, member.isConfig)].data
}

// ErrTooLarge is wrapped by the error about a config for which an ISO has no room.
var ErrTooLarge = errors.New("the Ignition config does not fit")

// SetIgnition replaces the config in the image's file, and keeps the archive's other members.
// It writes in place, since an ISO is over a gigabyte. A config that does not fit changes nothing.
func (i *Image) SetIgnition(config []byte) error {
	packed, err := i.pack(config)
	if err != nil {
		return err
	}
	isISO := i.room > 0
	if isISO && len(packed) > i.room {
		return fmt.Errorf("%w: it packs to %d KiB, and the ISO has room for %d KiB", ErrTooLarge, len(packed)>>10, i.room>>10)
	}
	// The kernel wants any further archive that a boot loader appends to begin at a multiple of four.
	padding := int(-(i.offset + int64(len(packed))) & 3)
	if isISO {
		padding = i.room - len(packed)
	}
	packed = append(packed, make([]byte, padding)...)

	f, err := os.OpenFile(i.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(packed, i.offset)
	if err == nil && !isISO {
		err = f.Truncate(i.offset + int64(len(packed)))
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func (i *Image) pack(config []byte) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := cpio.NewWriter(zipped)
	for _, m := range i.members {
		header, data := *m.header, m.data
		if m.isConfig() {
			header.Size, data = int64(len(config)), config
		}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return packed.Bytes(), err
}
