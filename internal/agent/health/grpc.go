package health

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"anyvip.dev/anyvip/internal/reason"
)

// This file speaks the one call of gRPC's health checking protocol, grpc.health.v1.Health/Check.
// Its request and its response each have one field, with the number 1: the service's name, and its status.
const (
	healthField = 1
	serving     = 1
	// frameHeader is a byte that says whether the message is compressed, and four of its length.
	frameHeader = 5
)

var servingStatus = map[uint64]string{0: "UNKNOWN", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}

// speakHTTP2 makes the transport begin HTTP/2 at once on each connection, which has been through TLS if the check says so.
func (p *prober) speakHTTP2() {
	p.transport.Protocols = &http.Protocols{}
	p.transport.Protocols.SetUnencryptedHTTP2(true)
	if p.check.GRPC.TLS {
		p.transport.DialContext = p.dialTLS
	}
}

func (p *prober) probeGRPC(ctx context.Context) error {
	message := protowire.AppendString(protowire.AppendTag(nil, healthField, protowire.BytesType), p.check.GRPC.Service)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	url := "http://" + net.JoinHostPort("localhost", strconv.Itoa(int(p.check.Port))) + "/grpc.health.v1.Health/Check"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(frame))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set("Te", "trailers")
	resp, err := p.send(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return err
	}

	// A call that fails at once has its status among the headers.
	code := cmp.Or(resp.Trailer.Get("Grpc-Status"), resp.Header.Get("Grpc-Status"))
	switch code {
	case "0":
		return judgeHealthResponse(body)
	case "":
		return unready(reason.BackendNotReady, "HTTP %d with no gRPC status", resp.StatusCode)
	case "5":
		return unready(reason.BackendNotReady, "the gRPC server does not know the service %q", p.check.GRPC.Service)
	case "12":
		return unready(reason.BackendNotReady, "the gRPC server lacks the service grpc.health.v1.Health")
	case "7", "16":
		p.transport.CloseIdleConnections() // so that a renewed certificate is tried
		return unready(reason.CheckUnauthorized, "gRPC status %s: the check needs a clientCert or headers that the server accepts", code)
	}
	return unready(reason.BackendNotReady, "gRPC status %.8s", code)
}

func judgeHealthResponse(frame []byte) error {
	malformed := unready(reason.BackendNotReady, "the gRPC response is malformed")
	if len(frame) < frameHeader || frame[0] != 0 || int64(binary.BigEndian.Uint32(frame[1:])) != int64(len(frame)-frameHeader) {
		return malformed
	}
	var status uint64
	for message := frame[frameHeader:]; len(message) > 0; {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return malformed
		}
		if number == healthField && kind == protowire.VarintType {
			status, _ = protowire.ConsumeVarint(message[protowire.SizeTag(number):])
		}
		message = message[size:]
	}
	if status != serving {
		return unready(reason.BackendNotReady, "the gRPC server reports %s", cmp.Or(servingStatus[status], strconv.FormatUint(status, 10)))
	}
	return nil
}
