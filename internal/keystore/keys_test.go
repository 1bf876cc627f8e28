package keystore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/internal/textfile"
)

func TestSavedKeysOpenReportsConcurrently(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "keys")
	made := []*PrivateKey{testbed.Must(GenerateKey(2, config.X25519)), testbed.Must(GenerateKey(10, config.XWing))}
	for _, key := range made {
		if err := key.Save(dir); err != nil {
			t.Fatal(err)
		}
	}
	testbed.WriteFile(t, dir, "notes.txt", "not a key")
	loaded := testbed.Must(LoadKeys(dir))
	if len(loaded) != 2 {
		t.Fatalf("loaded %d keys", len(loaded))
	}
	for i, key := range loaded {
		var public config.PublicKey
		if err := json.Unmarshal(testbed.Must(json.Marshal(made[i].Public())), &public); err != nil || !public.Equal(key.Public()) {
			t.Fatalf("key %d came back different: %v", i, err)
		}
		suite := testbed.Must(public.KEM.Suite())
		enc, sealer, err := testbed.Must(suite.NewSender(public.Key, nil)).Setup(nil)
		if err != nil {
			t.Fatal(err)
		}
		sealed := testbed.Must(sealer.Seal([]byte("report"), nil))
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() {
				if plain, err := testbed.Must(testbed.Must(suite.NewReceiver(key.Secret(), nil)).Setup(enc)).Open(sealed, nil); string(plain) != "report" {
					t.Errorf("%v: opened %q, %v", public.KEM, plain, err)
				}
			})
		}
		workers.Wait()
	}
	if err := testbed.Must(GenerateKey(2, config.X25519)).Save(dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("saving over a key: %v", err)
	}
	if err := errors.Join(DestroyKey(dir, 10), DestroyKey(dir, 10)); err != nil {
		t.Fatal(err)
	}
	if left := testbed.Must(LoadKeys(dir)); len(left) != 1 || !left[0].Public().Equal(made[0].Public()) || len(testbed.Must(os.ReadDir(dir))) != 2 {
		t.Errorf("left %d keys in %v", len(left), testbed.Must(os.ReadDir(dir)))
	}
}

func TestUnknownKEMIsAnError(t *testing.T) {
	_, err := config.KEM(0x10).Suite()
	testbed.WantError(t, err, "unknown KEM")
	_, err = GenerateKey(1, 7)
	testbed.WantError(t, err, "unknown KEM")
	testbed.WantError(t, json.Unmarshal([]byte(`{"id":1,"kem":7}`), new(config.PublicKey)), "unknown KEM")
	testbed.WantError(t, json.Unmarshal([]byte(`{"id":1,"kem":25722,"key":"AA=="}`), new(config.PublicKey)), "1216")
}

// The test keys are the bytes 0x41 throughout, which print as AAAA, 4141, 65 65 or QUFB.
var testSecret = strings.Repeat("QUFB", 10) + "QUE="

var (
	storedSigner = `{"format":1,"kind":"Hushgram manifest signer","secret":"` + testSecret + `"}` + "\n"
	storedKey    = `{"format":1,"kind":"Hushgram report key","id":1,"kem":32,"secret":"` + testSecret + `"}` + "\n"
)

func testKeys(t testing.TB) (*Signer, *PrivateKey) {
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "key-1.hpke", storedKey)
	return testbed.Must(LoadSigner(testbed.WriteFile(t, dir, "signer", storedSigner))), testbed.Must(LoadKeys(dir))[0]
}

func TestKeyFilesAreStable(t *testing.T) {
	signer, key := testKeys(t)
	dir := t.TempDir()
	if err := errors.Join(signer.Save(filepath.Join(dir, "signer")), key.Save(dir)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"signer": storedSigner, "key-1.hpke": storedKey} {
		if got := testbed.Must(os.ReadFile(filepath.Join(dir, name))); string(got) != want {
			t.Errorf("%s holds %s", name, got)
		}
	}
	if got := testbed.Must(config.ParseSignerKey(signer.Public().String() + "\n")); got != signer.Public() {
		t.Errorf("the public key came back as %v", got)
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	signer, key := testKeys(t)
	type holder struct {
		signer Signer
		key    PrivateKey
		Key    *PrivateKey
	}
	var out bytes.Buffer
	for _, secret := range []any{signer, *signer, key, *key, holder{*signer, *key, key}} {
		for _, verb := range strings.Fields("%v %+v %#v %s %q %x %d %p") {
			fmt.Fprintf(&out, verb+"\n", secret)
		}
		out.Write(testbed.Must(json.Marshal(secret)))
	}
	for _, trace := range []string{"AAAA", "41414141", "65 65 65", "0x41, 0x41", "QUFB"} {
		if strings.Contains(out.String(), trace) {
			t.Errorf("%q appears in %s", trace, &out)
		}
	}
}

func TestDamagedKeyFilesAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		storedKey[:90]: "damaged",
		storedSigner:   "not a Hushgram report key",
		strings.Replace(storedKey, `"format":1`, `"format":2`, 1): "upgrade",
		strings.Replace(storedKey, `"id":1`, `"id":3`, 1):         "rename it to key-3.hpke",
		strings.Replace(storedKey, `"kem":32`, `"kem":25721`, 1):  "unknown KEM",
		strings.Replace(storedKey, "QUFB", "", 1):                 "damaged",
	} {
		dir := t.TempDir()
		testbed.WriteFile(t, dir, "key-1.hpke", content)
		_, err := LoadKeys(dir)
		testbed.WantError(t, err, want, "key-1.hpke")
		if err != nil && strings.Contains(err.Error(), "QUFB") {
			t.Errorf("%v quotes the secret", err)
		}
	}
}

func TestSecretsAreClosedToOthers(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no mode bits")
	}
	path := filepath.Join(t.TempDir(), "token")
	if err := WriteSecret(path, []byte("word\r\n")); err != nil || testbed.Must(os.Stat(path)).Mode() != 0o600 {
		t.Fatalf("mode %v, %v", testbed.Must(os.Stat(path)).Mode(), err)
	}
	for mode, allowed := range map[os.FileMode]bool{0o600: true, 0o440: true, 0o644: false, 0o660: false} {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
		if secret, err := ReadSecret(path); (secret == "word") != allowed || (err == nil) != allowed {
			t.Errorf("mode %v: got %q, %v", mode, secret, err)
		}
	}
}

func TestAShufflersKeyIsSavedAndNeverPrinted(t *testing.T) {
	secret, path := GenerateShuffler(), filepath.Join(t.TempDir(), "shuffler.key")
	if err := secret.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded := testbed.Must(LoadShuffler(path))
	if loaded.Derive("a") != secret.Derive("a") || loaded.Derive("a") == loaded.Derive("b") || fmt.Sprintf("%+v", loaded) != redacted {
		t.Errorf("loaded %+v", loaded)
	}
	if !testbed.Must(config.ParseShufflerKey(secret.Public().String() + "\r\n")).Layer.Equal(secret.Layer().Public()) {
		t.Error("the public key changed on its way through text")
	}
}

func FuzzShufflerKey(f *testing.F) {
	f.Add(GenerateShuffler().Public().String())
	f.Add("shuffler:" + strings.Repeat("0", 128))
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := config.ParseShufflerKey(text); err == nil && !strings.EqualFold(key.String(), strings.TrimSpace(text)) {
			t.Errorf("%q was read as %v", text, key)
		}
	})
}

func TestKeyFilesAsWindowsSavesThem(t *testing.T) {
	for _, content := range []string{"ab\r\n", "\ufeffab\r\n\r\n", "\xff\xfea\x00b\x00\r\x00\n\x00"} {
		if text, err := textfile.ReadKeyText(testbed.WriteFile(t, t.TempDir(), "token", content)); text != "ab" || err != nil {
			t.Errorf("%q gave %q, %v", content, text, err)
		}
	}
	_, err := textfile.ReadKeyText(testbed.WriteFile(t, t.TempDir(), "token", strings.Repeat("a", 1<<20+1)))
	testbed.WantError(t, err, "larger than 1 MiB")
}
