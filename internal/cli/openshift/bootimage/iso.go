package bootimage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// The layout of ISO 9660, as ECMA-119 defines it.
const (
	sectorSize = 2048
	// The primary volume descriptor is in sector 16, with the root folder's record inside it.
	descriptorOffset = 16 * sectorSize
	descriptorMagic  = "\x01CD001"
	rootRecordOffset = 156
	// These are the fields of a folder's record for one of its entries.
	recordSector     = 2
	recordSize       = 10
	recordNameLength = 32
	recordName       = 33
)

var errNotLiveISO = errors.New("is not a whole CoreOS live ISO")

// OpenISO finds the Ignition config in a live ISO.
func OpenISO(path string) (*Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	descriptor, err := extent{descriptorOffset, sectorSize}.read(f)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(string(descriptor), descriptorMagic) {
		return nil, errNotLiveISO
	}
	place := extentOf(descriptor[rootRecordOffset:])
	for _, name := range []string{"IMAGES", "IGNITION.IMG"} {
		place, err = place.find(f, name)
		if err != nil {
			return nil, err
		}
	}
	packed, err := place.read(f)
	if err != nil {
		return nil, err
	}
	members, err := unpack(packed)
	if err != nil {
		return nil, err
	}
	return &Image{path: path, offset: place.offset, room: len(packed), members: members}, nil
}

// extent is where a file or folder lies in an ISO.
type extent struct{ offset, size int64 }

func extentOf(record []byte) extent {
	return extent{
		offset: int64(binary.LittleEndian.Uint32(record[recordSector:])) * sectorSize,
		size:   int64(binary.LittleEndian.Uint32(record[recordSize:])),
	}
}

func (e extent) read(iso io.ReaderAt) ([]byte, error) {
	if e.size > maxArchive {
		return nil, errNotLiveISO
	}
	data := make([]byte, e.size)
	_, err := iso.ReadAt(data, e.offset)
	if errors.Is(err, io.EOF) {
		return nil, errNotLiveISO
	}
	return data, err
}

// find returns an entry of the folder e.
func (e extent) find(iso io.ReaderAt, name string) (extent, error) {
	records, err := e.read(iso)
	if err != nil {
		return extent{}, err
	}
	for len(records) > 0 {
		length := int(records[0])
		if length == 0 { // Zeros fill the end of a sector.
			records = records[1:]
			continue
		}
		if length <= recordName || length > len(records) || recordName+int(records[recordNameLength]) > length {
			break
		}
		versioned := string(records[recordName:][:records[recordNameLength]])
		if found, _, _ := strings.Cut(versioned, ";"); strings.EqualFold(found, name) {
			return extentOf(records), nil
		}
		records = records[length:]
	}
	return extent{}, fmt.Errorf("%w: it has no %s", errNotLiveISO, strings.ToLower(name))
}
