package ohttp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// RFC 9292's framing indicator is the sum of these.
const (
	framesRequest       = 0
	framesResponse      = 1
	framesIndeterminate = 2
)

const maxFields = 100

// ErrMessage says that bytes are not Binary HTTP.
var ErrMessage = errors.New("the message is not Binary HTTP (RFC 9292) of at most 100 fields")

// Request is an HTTP request. Trailers are dropped.
type Request struct {
	Method, Scheme, Authority, Path string
	Header                          http.Header
	Body                            []byte
}

// Response is a final HTTP response. Informational responses and trailers are dropped.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Marshal writes the known-length form.
func (r Request) Marshal() []byte {
	out := []byte{framesRequest}
	for _, part := range []string{r.Method, r.Scheme, r.Authority, r.Path} {
		out = appendSized(out, []byte(part))
	}
	return appendSections(out, r.Header, r.Body)
}

// Marshal writes the known-length form.
func (r Response) Marshal() []byte {
	return appendSections(appendNumber([]byte{framesResponse}, uint64(r.Status)), r.Header, r.Body)
}

func appendSections(out []byte, header http.Header, body []byte) []byte {
	var fields []byte
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fields = appendSized(appendSized(fields, []byte(strings.ToLower(name))), []byte(value))
		}
	}
	const noTrailers = 0
	return append(appendSized(appendSized(out, fields), body), noTrailers)
}

func appendSized(out, data []byte) []byte {
	return append(appendNumber(out, uint64(len(data))), data...)
}

// appendNumber writes QUIC's variable-length integer, whose top two bits give its size.
func appendNumber(out []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(out, byte(n))
	case n < 1<<14:
		return binary.BigEndian.AppendUint16(out, uint16(n)|1<<14)
	case n < 1<<30:
		return binary.BigEndian.AppendUint32(out, uint32(n)|2<<30)
	}
	return binary.BigEndian.AppendUint64(out, n|3<<62)
}

// ParseRequest reads either form, with or without padding and truncation.
func ParseRequest(data []byte) (Request, error) {
	in := newReader(data, framesRequest)
	request := Request{Method: string(in.sized()), Scheme: string(in.sized()), Authority: string(in.sized()), Path: string(in.sized())}
	request.Header, request.Body = in.sections()
	if in.failed {
		return Request{}, ErrMessage
	}
	return request, nil
}

// ParseResponse reads either form, with or without padding and truncation.
func ParseResponse(data []byte) (Response, error) {
	in := newReader(data, framesResponse)
	status := in.number()
	for ; status >= 100 && status < 200; status = in.number() {
		in.fields()
	}
	header, body := in.sections()
	if in.failed || status < 200 || status > 599 {
		return Response{}, ErrMessage
	}
	return Response{Status: int(status), Header: header, Body: body}, nil
}

// reader returns zero values after its first failure, which ends every loop.
type reader struct {
	rest          []byte
	indeterminate bool
	failed        bool
}

func newReader(data []byte, kind uint64) *reader {
	in := &reader{rest: data}
	framing := in.number()
	in.indeterminate = framing == kind+framesIndeterminate
	in.failed = in.failed || framing != kind && !in.indeterminate
	return in
}

func (in *reader) take(size uint64) []byte {
	in.failed = in.failed || size > uint64(len(in.rest))
	if in.failed {
		return nil
	}
	taken := in.rest[:size:size]
	in.rest = in.rest[size:]
	return taken
}

func (in *reader) number() uint64 {
	first := in.take(1)
	if in.failed {
		return 0
	}
	n := uint64(first[0] & 0x3f)
	for _, next := range in.take(1<<(first[0]>>6) - 1) {
		n = n<<8 | uint64(next)
	}
	return n
}

func (in *reader) sized() []byte { return in.take(in.number()) }

// sections reads what follows the control data. A message may end before any section.
func (in *reader) sections() (header http.Header, body []byte) {
	header = http.Header{}
	if len(in.rest) > 0 {
		header = in.fields()
	}
	if len(in.rest) > 0 {
		body = in.sized()
		for chunk := body; in.indeterminate && len(chunk) > 0; {
			chunk = in.sized()
			body = append(body, chunk...)
		}
	}
	if len(in.rest) > 0 {
		in.fields()
	}
	in.failed = in.failed || len(bytes.TrimLeft(in.rest, "\x00")) > 0
	return header, body
}

func (in *reader) fields() http.Header {
	lines := in
	if !in.indeterminate {
		lines = &reader{rest: in.sized()}
	}
	header := http.Header{}
	for count := 0; !lines.failed && (in.indeterminate || len(lines.rest) > 0); count++ {
		name := lines.sized()
		if len(name) == 0 && in.indeterminate {
			break
		}
		header.Add(string(name), string(lines.sized()))
		lines.failed = lines.failed || len(name) == 0 || count == maxFields
	}
	in.failed = in.failed || lines.failed
	return header
}
