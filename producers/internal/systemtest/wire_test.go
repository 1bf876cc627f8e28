package systemtest

import (
	"bytes"
	"compress/flate"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
)

// fenced returns the first block of a language in a page of the docs.
func fenced(t *testing.T, page, language string) string {
	text, err := os.ReadFile("../../../docs/" + page)
	must(t, err)
	_, block, found := strings.Cut(strings.ReplaceAll(string(text), "\r", ""), "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no block of %s", page, language)
	}
	block, _, _ = strings.Cut(block, "```")
	return block
}

// docsClient is a client written only from docs/wire.md and the standard library.
type docsClient struct {
	t          *testing.T
	entry      json.RawMessage
	definition struct {
		Values        []string
		WindowSeconds int64 `json:"window_seconds"`
	}
	keyID uint8
	key   []byte
}

func readManifest(t *testing.T, signed, signer []byte) *docsClient {
	if signed[0] != 1 || !ed25519.Verify(signer, append([]byte("hushgram manifest v1\x00"), signed[65:]...), signed[1:65]) {
		t.Fatal("the manifest does not verify")
	}
	var manifest struct {
		Versions []struct{ Entry json.RawMessage }
		Keys     []struct {
			Entry struct {
				ID  uint8
				Key []byte
			}
		}
	}
	must(t, json.NewDecoder(flate.NewReader(bytes.NewReader(signed[65:]))).Decode(&manifest))
	s := &docsClient{t: t, entry: manifest.Versions[0].Entry, keyID: manifest.Keys[0].Entry.ID, key: manifest.Keys[0].Entry.Key}
	must(t, json.Unmarshal(s.entry, &s.definition))
	return s
}

func (s *docsClient) header(now time.Time) (header, info []byte) {
	fingerprint := sha256.Sum256(append([]byte("hushgram definition v1\x00"), s.entry...))
	header = binary.BigEndian.AppendUint32(append([]byte{1, 1}, fingerprint[:12]...), uint32(now.Unix()/s.definition.WindowSeconds))
	header = append(header, s.keyID, 0x00, 0x20, 0x00, 0x01, 0x00, 0x01)
	return header, append([]byte("application/vnd.hushgram.report\x00"), header[18:]...)
}

func (s *docsClient) seal(value string) []byte {
	header, info := s.header(time.Now())
	key, err := hpke.DHKEM(ecdh.X25519()).NewPublicKey(s.key)
	must(s.t, err)
	enc, sender, err := hpke.NewSender(key, hpke.HKDFSHA256(), hpke.AES128GCM(), info)
	must(s.t, err)
	ciphertext, err := sender.Seal(header[:18], []byte{byte(slices.Index(s.definition.Values, value))})
	must(s.t, err)
	return slices.Concat(header, enc, ciphertext)
}

func TestWireVectorsHold(t *testing.T) {
	vectors, last := map[string]string{}, ""
	for line := range strings.Lines(fenced(t, "wire.md", "text")) {
		words := strings.Fields(line)
		if len(words) == 2 {
			last = words[0]
		}
		vectors[last] += words[len(words)-1]
	}
	raw := func(name string) []byte {
		data, err := hex.DecodeString(vectors[name])
		must(t, err)
		return data
	}
	now, err := time.Parse(time.RFC3339, vectors["time"])
	must(t, err)
	client, sealed := readManifest(t, raw("manifest"), raw("signer")), raw("report")
	header, info := client.header(now)

	kem := hpke.DHKEM(ecdh.X25519())
	private, err := kem.NewPrivateKey(raw("private_key"))
	must(t, err)
	ephemeral, err := kem.DeriveKeyPair(raw("ikm_e"))
	must(t, err)
	recipient, err := hpke.NewRecipient(sealed[25:57], private, hpke.HKDFSHA256(), hpke.AES128GCM(), info)
	must(t, err)
	payload, err := recipient.Open(header[:18], sealed[57:])
	must(t, err)

	manifest, err := config.OpenManifest(raw("manifest"), config.SignerKey(raw("signer")))
	must(t, err)
	route, err := report.ParseRoute(sealed)
	must(t, err)
	shape, err := report.Admit(manifest, route)
	must(t, err)
	_, _, err = shape.Check(sealed)
	must(t, err)
	if !bytes.Equal(sealed[25:57], ephemeral.PublicKey().Bytes()) || !bytes.Equal(client.key, private.PublicKey().Bytes()) {
		t.Error("the keys do not match the report and the manifest")
	}
	for name, got := range map[string]string{
		"definition":  string(client.entry),
		"fingerprint": shape.Metric.Fingerprint.String(),
		"window":      strconv.Itoa(int(shape.Metric.WindowAt(now))),
		"payload":     hex.EncodeToString(payload),
		"info":        hex.EncodeToString(info),
		"aad":         hex.EncodeToString(header[:18]),
		"subject":     route.Subject(),
		"inbox":       report.InboxPrefix(vectors["name"]),
	} {
		if got != vectors[name] {
			t.Errorf("%s is %s, and the page says %s", name, got, vectors[name])
		}
	}
}

func TestWireSpecificationIsEnoughForAClient(t *testing.T) {
	sandbox, version := startSandbox(t, exactMetric("<walking>", "走る"))
	edge := edgeOf(t, sandbox, system.HTTP)
	call := func(method, path, mediaType string, body []byte, want int) []byte {
		request, err := http.NewRequestWithContext(t.Context(), method, edge.URL+path, bytes.NewReader(body))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + edge.Token}, "Content-Type": {mediaType}}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != want {
			t.Fatalf("%s gave %s, %s: %v", path, response.Status, answer, err)
		}
		return answer
	}
	client := readManifest(t, call("GET", "/v1/manifest", "", nil, 200), sandbox.SignerKey[:])
	first := client.seal("<walking>")
	call("POST", "/v1/reports", "application/vnd.hushgram.report", first, 204)
	var list []byte
	for _, sealed := range [][]byte{first, client.seal("走る"), client.seal("走る")} {
		list = append(binary.BigEndian.AppendUint32(list, uint32(len(sealed))), sealed...)
	}
	call("POST", "/v1/reports", "application/vnd.hushgram.reports", list, 204)
	expectFinal(t, sandbox, version, "3: <walking>=1 走る=2")
}
