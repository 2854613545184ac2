package lab

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// Conn is a long-lived connection to a plain HTTP Backend.
type Conn struct {
	net.Conn
	reader *bufio.Reader
}

// Connect opens a connection that lasts until it is closed or the test ends.
func (h *Host) Connect(address string) *Conn {
	h.lab.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := h.DialContext(ctx, "tcp", address)
	h.lab.must(err)
	h.lab.t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, reader: bufio.NewReader(conn)}
}

// Ask makes a request on the connection and names the host that answered.
func (c *Conn) Ask() (string, error) {
	if err := c.SetDeadline(time.Now().Add(requestTimeout)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: lab\r\n\r\n"); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return "", err
	}
	return answerer(response)
}
