package imagestore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// Errors that Fetch wraps.
var (
	ErrChecksum = errors.New("the file at the url does not have this checksum")
	ErrDiskFull = errors.New("the image store's volume is full")
)

var errStalled = errors.New("the source has stopped sending")

// DiskFullError is an ErrDiskFull.
type DiskFullError struct {
	// Size is that of the image if the image was verified, and otherwise 0.
	Size int64
}

func (e *DiskFullError) Error() string {
	if e.Size == 0 {
		return ErrDiskFull.Error()
	}
	return fmt.Sprintf("%v: the image needs %d MiB", ErrDiskFull, (e.Size-1)>>20+1)
}

func (e *DiskFullError) Unwrap() error { return ErrDiskFull }

// statusError leaves out the words that the server sent after the code.
func statusError(code int) error {
	return fmt.Errorf("the source answered %d %s", code, http.StatusText(code))
}

// sourceError says in our own words why a request failed. The libraries' errors quote what
// the other end sent, such as the first line of a reply that is not HTTP or a registry's
// error document. They also hold the URL, which may have a secret signature.
func sourceError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return statusError(refusal.StatusCode)
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return statusError(http.StatusUnauthorized)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the source's certificate has expired, is for another name, or is from an authority that is not trusted")
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the source's host name could not be resolved")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op != "read" && op.Op != "write" {
		return errors.New("no connection to the source could be made")
	}
	return errors.New("the source's answer broke off, or is not valid HTTP")
}
