package ohttp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
)

// RFC 9458, appendix A.
var (
	exampleSecret         = unhex("3c168975674b2fa8e465970b79c8dcf09f1c741626480bd4c6162fc5b6a98e1a")
	exampleKeys           = unhex("002d" + "01002031e1f05a740102115220e9af918f738674aec95f54db6e04eb705aae8e79815500080001000100010003")
	exampleRequest        = unhex("00034745540568747470730b6578616d706c652e636f6d012f")
	exampleSealedRequest  = unhex("010020000100014b28f881333e7c164ffc499ad9796f877f4e1051ee6d31bad19dec96c208b4726374e469135906992e1268c594d2a10c695d858c40a026e7965e7d86b83dd440b2c0185204b4d63525")
	exampleResponse       = unhex("0140c8")
	exampleSealedResponse = unhex("c789e7151fcba46158ca84b04464910d86f9013e404feea014e7be4a441f234f857fbd")
)

func unhex(text string) []byte {
	data, err := hex.DecodeString(text)
	if err != nil {
		panic(err)
	}
	return data
}

func exampleKey(t testing.TB) []*keystore.PrivateKey {
	dir := t.TempDir()
	file := fmt.Appendf(nil, `{"format":1,"kind":"Hushgram report key","id":1,"kem":32,"secret":%q}`, base64.StdEncoding.EncodeToString(exampleSecret))
	if err := keystore.WriteSecret(filepath.Join(dir, "key-1.hpke"), file); err != nil {
		t.Fatal(err)
	}
	keys, err := keystore.LoadKeys(dir)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestExampleOfRFC9458(t *testing.T) {
	keys := exampleKey(t)
	if list, err := MarshalKeys([]config.PublicKey{keys[0].Public()}); err != nil || !bytes.Equal(list, exampleKeys) {
		t.Errorf("the key configuration is %x, %v", list, err)
	}
	message, exchange, err := Open(keys, exampleSealedRequest)
	if err != nil || !bytes.Equal(message, exampleRequest) {
		t.Fatalf("the request opens as %x, %v", message, err)
	}
	want := Request{Method: "GET", Scheme: "https", Authority: "example.com", Path: "/", Header: http.Header{}}
	if request, err := ParseRequest(message); err != nil || !reflect.DeepEqual(request, want) {
		t.Errorf("the request is %+v, %v", request, err)
	}
	if message, err = exchange.Open(exampleSealedResponse); err != nil || !bytes.Equal(message, exampleResponse) {
		t.Fatalf("the response opens as %x, %v", message, err)
	}
	if response, err := ParseResponse(message); err != nil || response.Status != http.StatusOK {
		t.Errorf("the response is %+v, %v", response, err)
	}
}

func TestExchangeSurvivesUnlessAltered(t *testing.T) {
	for _, kem := range []config.KEM{config.X25519, config.XWing} {
		private, err := keystore.GenerateKey(7, kem)
		list, listErr := MarshalKeys([]config.PublicKey{private.Public()})
		key, keyErr := ParseKeys(list)
		if err := errors.Join(err, listErr, keyErr); err != nil {
			t.Fatal(err)
		}
		rapid.Check(t, func(t *rapid.T) {
			key.aead = rapid.SampledFrom(aeads).Draw(t, "aead")
			message := rapid.SliceOf(rapid.Byte()).Draw(t, "message")
			altered := func(sealed []byte) []byte {
				sealed = slices.Clone(sealed)
				sealed[rapid.IntRange(0, len(sealed)-1).Draw(t, "place")] ^= rapid.ByteMin(1).Draw(t, "bits")
				return sealed
			}
			sealed, client, sealErr := key.Seal(message)
			request, gateway, openErr := Open([]*keystore.PrivateKey{private}, sealed)
			if err := errors.Join(sealErr, openErr); err != nil || !bytes.Equal(request, message) {
				t.Fatalf("the request opens as %x, %v", request, err)
			}
			if _, _, err := Open([]*keystore.PrivateKey{private}, altered(sealed)); err == nil {
				t.Fatal("an altered request opens")
			}
			sealed, sealErr = gateway.Seal(message)
			if response, err := client.Open(sealed); errors.Join(sealErr, err) != nil || !bytes.Equal(response, message) {
				t.Fatalf("the response opens as %x, %v", response, err)
			}
			if _, err := client.Open(altered(sealed)); err == nil {
				t.Fatal("an altered response opens")
			}
		})
	}
}

func TestKeyListSkipsUnknownKEMsAndRefusesDamage(t *testing.T) {
	if key, err := ParseKeys(slices.Concat(unhex("000509ffff0102"), exampleKeys)); err != nil || key.id != 1 {
		t.Errorf("after an unknown KEM: key %d, %v", key.id, err)
	}
	for size := range len(exampleKeys) {
		if _, err := ParseKeys(exampleKeys[:size]); err == nil {
			t.Errorf("the first %d bytes pass", size)
		}
		if _, err := ParseKeys(slices.Concat(exampleKeys, exampleKeys[:size])); size > 0 && err == nil {
			t.Errorf("a second entry of %d bytes passes", size)
		}
	}
}

const control = "\x04POST\x05https\x01h\x02/p"

func TestEveryFramingGivesTheSameRequest(t *testing.T) {
	want := Request{Method: "POST", Scheme: "https", Authority: "h", Path: "/p", Header: http.Header{"A": {"b"}}, Body: []byte("body")}
	for name, message := range map[string]string{
		"ours":          string(want.Marshal()),
		"truncated":     "\x00" + control + "\x04\x01a\x01b\x04body",
		"padded":        "\x00" + control + "\x04\x01a\x01b\x04body\x00\x00\x00\x00",
		"long numbers":  "\x40\x00" + control + "\x80\x00\x00\x04\x01a\x01b\xc0\x00\x00\x00\x00\x00\x00\x04body",
		"indeterminate": "\x02" + control + "\x01a\x01b\x00\x01b\x03ody\x00\x01t\x01u\x00",
	} {
		if request, err := ParseRequest([]byte(message)); err != nil || !reflect.DeepEqual(request, want) {
			t.Errorf("%s: %+v, %v", name, request, err)
		}
	}
	if response, err := ParseResponse([]byte("\x01\x40\x66\x04\x01a\x01b\x40\xcc")); err != nil || response.Status != 204 || len(response.Header) != 0 {
		t.Errorf("after an informational response: %+v, %v", response, err)
	}
}

func TestMalformedRequestsAreRefused(t *testing.T) {
	for name, message := range map[string]string{
		"empty":            "",
		"a response":       string(exampleResponse),
		"short body":       "\x00" + control + "\x00\x05body",
		"huge body":        "\x00" + control + "\x00\xff\xff\xff\xff\xff\xff\xff\xff",
		"nameless field":   "\x00" + control + "\x03\x00\x01b",
		"unfinished body":  "\x02" + control + "\x00\x04body",
		"padding not zero": "\x00" + control + "\x00\x00\x00\x00\x01",
		"too many fields":  string(Request{Header: http.Header{"A": make([]string, maxFields+1)}}.Marshal()),
	} {
		if _, err := ParseRequest([]byte(message)); !errors.Is(err, ErrMessage) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzParsers(f *testing.F) {
	keys := exampleKey(f)
	for _, seed := range [][]byte{exampleKeys, exampleRequest, exampleSealedRequest, exampleResponse, []byte("\x02" + control + "\x01a\x01b\x00\x01b\x00\x00")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if key, err := ParseKeys(data); err == nil {
			_, _, _ = key.Seal(nil)
		}
		_, _, _ = Open(keys, data)
		if request, err := ParseRequest(data); err == nil {
			if again, err := ParseRequest(request.Marshal()); err != nil || again.Path != request.Path || !bytes.Equal(again.Body, request.Body) {
				t.Errorf("%+v comes back as %+v, %v", request, again, err)
			}
		}
		if response, err := ParseResponse(data); err == nil {
			if again, err := ParseResponse(response.Marshal()); err != nil || again.Status != response.Status || !bytes.Equal(again.Body, response.Body) {
				t.Errorf("%+v comes back as %+v, %v", response, again, err)
			}
		}
	})
}
